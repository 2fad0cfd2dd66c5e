cc_unit_test(tools SOURCES tools.c LIBRARIES cc_broker)
