add_executable(cc-master-key main.c)
target_link_libraries(cc-master-key PRIVATE cc_broker)
