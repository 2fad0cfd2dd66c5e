cc_fuzz_target(multipart SOURCES multipart.c LIBRARIES cc_broker)
cc_fuzz_target(envd_messages SOURCES messages.c LIBRARIES cc_broker)
