cc_fuzz_target(peer_greeting SOURCES greeting.c LIBRARIES cc_broker)
