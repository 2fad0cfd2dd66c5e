cc_unit_test(broker SOURCES broker.c ../common/ends.c LIBRARIES cc_broker cc_launcher)
