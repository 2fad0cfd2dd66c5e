# Libraries are linked by name, so that a static program picks their archives.
add_library(cc_common STATIC
    base64.c buffer.c bytes.c clock.c error.c file.c frame.c io.c json.c openssl.c text.c)
target_link_libraries(cc_common PUBLIC jansson crypto)
