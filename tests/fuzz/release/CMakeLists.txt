cc_fuzz_target(measure SOURCES fuzz_measure.c LIBRARIES ccverify)
cc_fuzz_target(manifest SOURCES fuzz_manifest.c LIBRARIES ccverify)
