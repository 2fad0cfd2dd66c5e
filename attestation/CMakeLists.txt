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

# Lets the target's sources #include `name`, to get the bytes of `file` for an array.
function(cc_embed target file name)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    file(CONFIGURE OUTPUT ${name} CONTENT "${bytes}\n")
    target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
