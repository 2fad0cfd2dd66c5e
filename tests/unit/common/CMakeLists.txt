cc_unit_test(common SOURCES common.c LIBRARIES cc_common)
cc_unit_test(channel SOURCES channel.c ends.c LIBRARIES cc_channel)
cc_unit_test(resync SOURCES resync.c LIBRARIES cc_channel)
cc_unit_test(guest_opening SOURCES guest_opening.c ends.c ${PROJECT_SOURCE_DIR}/guest-init/opening.c
             LIBRARIES cc_channel)
