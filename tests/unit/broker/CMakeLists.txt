cc_unit_test(broker SOURCES broker.c LIBRARIES cc_broker cc_launcher)
