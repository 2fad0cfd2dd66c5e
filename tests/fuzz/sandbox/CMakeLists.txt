cc_fuzz_target(sandbox SOURCES sandbox.c LIBRARIES cc_broker)
