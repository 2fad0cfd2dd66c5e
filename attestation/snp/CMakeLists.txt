cc_embed(ccverify snp_floors.inc floors.json)
target_sources(ccverify PRIVATE
    floors.c format.c guest.c kds.c leaf.c platform.c product.c report.c report_json.c table.c)
