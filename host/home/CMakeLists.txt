add_library(cc_home STATIC home.c)
target_link_libraries(cc_home PUBLIC cc_common)
