cc_unit_test(access_policy SOURCES rights.c LIBRARIES cc_broker)
cc_unit_test(policy_names SOURCES names.c LIBRARIES cc_broker)
cc_unit_test(presets SOURCES presets.c LIBRARIES cc_broker)
