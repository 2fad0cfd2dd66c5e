cc_unit_test(common SOURCES common.c LIBRARIES cc_common)
cc_unit_test(channel SOURCES channel.c LIBRARIES cc_channel)
cc_unit_test(resync SOURCES resync.c LIBRARIES cc_channel)
