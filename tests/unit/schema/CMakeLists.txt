cc_unit_test(tool_schema SOURCES schema.c LIBRARIES cc_broker)
