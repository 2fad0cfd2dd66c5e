cc_unit_test(approvals SOURCES approvals.c LIBRARIES cc_broker)
