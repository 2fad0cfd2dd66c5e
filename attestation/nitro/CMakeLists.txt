target_sources(ccverify PRIVATE cbor_reader.c nitro.c nitro_document.c)
target_link_libraries(ccverify PRIVATE cbor)
