cc_unit_test(database SOURCES database.c LIBRARIES cc_broker)
