cc_fuzz_target(cache_record SOURCES fuzz_cache_record.c LIBRARIES ccverify)
