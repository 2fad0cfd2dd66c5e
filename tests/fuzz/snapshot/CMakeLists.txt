cc_fuzz_target(snapshot SOURCES snapshot.c LIBRARIES cc_broker)
