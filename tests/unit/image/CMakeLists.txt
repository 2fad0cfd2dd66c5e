cc_unit_test(image SOURCES image.c LIBRARIES cc_image cc_image_unpack)
