# Libraries are linked by name, so that a static program picks their archives.
add_library(cc_common STATIC
    base64.c buffer.c bytes.c clock.c error.c file.c frame.c handoff.c io.c json.c log.c
    openssl.c pipe.c secret.c spawn.c text.c)
target_link_libraries(cc_common PUBLIC jansson crypto)

add_library(cc_channel STATIC channel/binding.c channel/identity.c channel/mux.c channel/tls.c)
target_link_libraries(cc_channel PUBLIC ssl crypto nghttp2 cc_common)
