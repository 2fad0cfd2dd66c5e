cc_fuzz_target(link SOURCES link.c LIBRARIES cc_link)
