# cc_unit_test(NAME SOURCES file... LIBRARIES target...): a cmocka program, build/tests/test_NAME.
function(cc_unit_test name)
    cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
    add_executable(test_${name} ${ARG_SOURCES})
    target_link_libraries(test_${name} PRIVATE ${ARG_LIBRARIES} cmocka)
    set_target_properties(test_${name} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600)
    if(cc_broker IN_LIST ARG_LIBRARIES) # tests/e2e/test_postgres.py runs these on PostgreSQL too.
        target_sources(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit/on_postgres.c)
        target_link_options(test_${name} PRIVATE -Wl,--wrap=cc_database_open)
    endif()
endfunction()

# cc_fuzz_target(NAME SOURCES file... LIBRARIES target...): build/fuzz/fuzz_NAME, with CC_FUZZ.
# Other builds only compile the sources, so that they are linted and cannot rot.
add_custom_target(fuzzers)
function(cc_fuzz_target name)
    cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
    if(CC_FUZZ)
        add_executable(fuzz_${name} ${ARG_SOURCES})
        target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
        set_target_properties(fuzz_${name} PROPERTIES
            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
    else()
        add_library(fuzz_${name} OBJECT ${ARG_SOURCES})
    endif()
    target_link_libraries(fuzz_${name} PRIVATE ${ARG_LIBRARIES})
    add_dependencies(fuzzers fuzz_${name})
endfunction()
