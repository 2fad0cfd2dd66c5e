add_library(cc_collect STATIC collect.c sev_guest.c tdx_guest.c tsm.c)
target_link_libraries(cc_collect PUBLIC cc_common)
