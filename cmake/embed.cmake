# cc_embed(TARGET NAME FILE...): lets the target's sources #include NAME, to get each FILE as a string
# literal, with commas between them.
function(cc_embed target name)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
    set(literals "")
    foreach(file ${ARGN})
        file(READ ${file} hex HEX)
        string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
        list(APPEND literals "\"${escaped}\"")
    endforeach()
    list(JOIN literals ",\n" text)
    file(CONFIGURE OUTPUT ${name} CONTENT "${text}\n" @ONLY)
    target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
