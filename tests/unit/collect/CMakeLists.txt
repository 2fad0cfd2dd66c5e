add_library(fake_kernel OBJECT fake_kernel.c)
target_link_libraries(fake_kernel PUBLIC cc_common)
target_link_options(fake_kernel INTERFACE
    -Wl,--wrap=ioctl,--wrap=mkdtemp,--wrap=rmdir,--wrap=read,--wrap=sleep)

cc_unit_test(collect SOURCES test_collect.c LIBRARIES fake_kernel cc_collect)
