target_sources(ccverify PRIVATE folder.c identify.c manifest.c release.c release_write.c)
