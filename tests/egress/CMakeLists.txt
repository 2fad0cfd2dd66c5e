add_executable(egress-rig rig.c)
target_link_libraries(egress-rig PRIVATE cc_broker)
set_target_properties(egress-rig PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
