# Libraries are linked by name, so that a static program picks their archives.
# The channel's keys and bindings need no TLS, and the verifier recomputes them.
file(GLOB plain CONFIGURE_DEPENDS *.c channel/binding.c channel/identity.c)
add_library(cc_common STATIC ${plain})
target_link_libraries(cc_common PUBLIC jansson crypto)

file(GLOB sources CONFIGURE_DEPENDS channel/*.c)
list(REMOVE_ITEM sources ${plain})
add_library(cc_channel STATIC ${sources})
target_link_libraries(cc_channel PUBLIC ssl crypto nghttp2 cc_common)
