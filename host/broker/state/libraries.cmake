include(${PROJECT_SOURCE_DIR}/cmake/tss2.cmake)
target_link_libraries(cc_broker PUBLIC tss2::esys tss2::mu tss2::rc tss2::tctildr)
