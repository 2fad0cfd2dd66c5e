cc_fuzz_target(tool_schema SOURCES tool_schema.c LIBRARIES cc_broker)
