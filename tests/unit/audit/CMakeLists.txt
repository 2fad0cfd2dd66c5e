cc_unit_test(audit SOURCES audit.c LIBRARIES cc_broker)
