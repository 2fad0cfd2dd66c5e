cc_unit_test(http SOURCES http.c LIBRARIES cc_broker)
