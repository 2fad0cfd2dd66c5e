add_executable(rogue-guest rogue_guest.c)
target_link_libraries(rogue-guest PRIVATE cc_launcher cc_channel)
set_target_properties(rogue-guest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
