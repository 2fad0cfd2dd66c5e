cc_fuzz_target(access_policy SOURCES access_policy.c LIBRARIES cc_broker)
cc_fuzz_target(url_path SOURCES url_path.c LIBRARIES cc_broker)
cc_fuzz_target(git_push SOURCES git_push.c LIBRARIES cc_broker)
cc_fuzz_target(tool_rules SOURCES tool_rules.c LIBRARIES cc_broker)
