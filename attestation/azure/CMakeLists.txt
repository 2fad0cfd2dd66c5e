include(${PROJECT_SOURCE_DIR}/cmake/tss2.cmake)
target_sources(ccverify PRIVATE azure.c azure_evidence.c hcl_report.c tpm_quote.c)
target_link_libraries(ccverify PRIVATE tss2::mu)
