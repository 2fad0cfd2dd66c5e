target_sources(cc_simulator PRIVATE pki.c pki_store.c snp.c)
