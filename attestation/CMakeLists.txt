# Each folder adds its own sources and libraries to these targets:
#   ccverify       the verifier, as programs of this repository link it
#   cc_simulator   development PKIs and simulated evidence; never part of libccverify
#   cc-verify      the command line
add_library(ccverify STATIC)
target_link_libraries(ccverify PUBLIC cc_common)

add_library(cc_simulator STATIC)
target_link_libraries(cc_simulator PUBLIC ccverify)

add_executable(cc-verify)
target_link_libraries(cc-verify PRIVATE ccverify)

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
if(CC_VERIFY_ONLY)
    list(FILTER lists EXCLUDE REGEX "/(attest|collect|kbs)/CMakeLists.txt$")
    set_target_properties(cc_simulator cc_channel PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
