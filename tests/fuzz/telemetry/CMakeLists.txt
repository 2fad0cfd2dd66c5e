cc_fuzz_target(traceparent SOURCES traceparent.c LIBRARIES cc_broker)
