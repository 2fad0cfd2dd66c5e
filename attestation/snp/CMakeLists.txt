# floors.json is compiled in, as the bytes of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS floors.json)
file(READ floors.json floors HEX)
string(REGEX REPLACE "(..)" "0x\\1," floors "${floors}")
file(CONFIGURE OUTPUT snp_floors.inc CONTENT "${floors}\n")
target_include_directories(ccverify PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

target_sources(ccverify PRIVATE
    floors.c format.c guest.c kds.c leaf.c platform.c product.c report.c report_json.c table.c)
