cc_unit_test(snapshot_format SOURCES fixture.c test_format.c LIBRARIES cc_broker)
cc_unit_test(snapshot_catalog SOURCES fixture.c test_catalog.c LIBRARIES cc_broker)
