cc_unit_test(envd SOURCES envd.c LIBRARIES cc_broker)
