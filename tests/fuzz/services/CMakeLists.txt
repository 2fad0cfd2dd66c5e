cc_fuzz_target(cache_record SOURCES fuzz_cache_record.c LIBRARIES ccverify)
cc_fuzz_target(collect_quote SOURCES fuzz_collect_quote.c LIBRARIES cc_collect)
