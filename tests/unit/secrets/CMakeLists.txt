cc_unit_test(secret_grants SOURCES grants.c LIBRARIES cc_broker)
cc_unit_test(secret_rules SOURCES rules.c LIBRARIES cc_broker)
