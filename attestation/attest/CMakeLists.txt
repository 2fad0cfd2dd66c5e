include(${PROJECT_SOURCE_DIR}/cmake/tss2.cmake)

add_library(cc_attest OBJECT azure.c imds.c main.c report.c secret.c vtpm.c)
target_link_libraries(cc_attest PUBLIC cc_collect cc_kbs_protocol
                      ccverify tss2::esys tss2::mu tss2::rc tss2::tctildr)

add_executable(cc-attest)
target_link_libraries(cc-attest PRIVATE cc_attest)
