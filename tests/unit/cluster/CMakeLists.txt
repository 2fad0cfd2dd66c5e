cc_unit_test(cluster SOURCES peer.c LIBRARIES cc_broker)
