cc_fuzz_target(http_message SOURCES http_message.c LIBRARIES cc_broker)
cc_fuzz_target(http_target SOURCES http_target.c LIBRARIES cc_broker)
