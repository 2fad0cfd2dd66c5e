include(${PROJECT_SOURCE_DIR}/cmake/tss2.cmake)
target_link_libraries(cc_broker PUBLIC tss2::esys tss2::mu tss2::rc tss2::tctildr)

find_package(PkgConfig REQUIRED)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq>=14)
target_link_libraries(cc_broker PUBLIC PkgConfig::libpq)
