target_sources(ccverify PRIVATE
    http.c item.c kds.c nras.c pcs.c record.c retry.c services.c store.c)
target_link_libraries(ccverify PUBLIC curl)
