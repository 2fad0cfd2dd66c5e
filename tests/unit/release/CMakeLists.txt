cc_unit_test(release SOURCES test_release.c LIBRARIES cc_simulator)
