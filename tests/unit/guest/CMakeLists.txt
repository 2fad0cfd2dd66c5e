cc_unit_test(guest SOURCES guest.c LIBRARIES cc_broker)
