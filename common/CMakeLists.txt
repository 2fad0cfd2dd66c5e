# Libraries are linked by name, so that a static program picks their archives.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(cc_common STATIC ${sources})
target_link_libraries(cc_common PUBLIC jansson crypto)

file(GLOB sources CONFIGURE_DEPENDS channel/*.c)
add_library(cc_channel STATIC ${sources})
target_link_libraries(cc_channel PUBLIC ssl crypto nghttp2 cc_common)
