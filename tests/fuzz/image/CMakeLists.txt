cc_fuzz_target(image_archive SOURCES archive.c LIBRARIES cc_image_unpack)
cc_fuzz_target(image_merge SOURCES merge.c LIBRARIES cc_image_unpack)
cc_fuzz_target(image_manifest SOURCES manifest.c LIBRARIES cc_image)
