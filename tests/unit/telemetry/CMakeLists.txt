cc_unit_test(traces SOURCES traces.c LIBRARIES cc_broker)
