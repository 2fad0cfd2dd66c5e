cc_fuzz_target(sql SOURCES sql.c LIBRARIES cc_broker)
