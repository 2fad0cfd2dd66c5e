add_library(cc_link STATIC broker_end.c dial.c greeting.c launcher_end.c lease.c messages.c vm.c)
target_link_libraries(cc_link PUBLIC ccverify cc_channel cc_common)
