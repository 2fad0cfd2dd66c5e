target_sources(ccverify PRIVATE folder.c manifest.c release.c release_write.c)
