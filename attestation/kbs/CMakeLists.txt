add_library(cc_kbs_protocol STATIC protocol.c)
target_link_libraries(cc_kbs_protocol PUBLIC cc_common jose)
