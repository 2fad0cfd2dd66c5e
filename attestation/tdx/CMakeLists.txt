cc_embed(ccverify tdx_floors.inc floors.json)
target_sources(ccverify PRIVATE
    tdx_body.c tdx_collateral.c tdx_document.c tdx_event_log.c tdx_fetch.c tdx_floor.c
    tdx_format.c tdx_pck.c tdx_platform.c tdx_policy.c tdx_quote.c tdx_tcb.c tdx_verify.c)
target_sources(cc_simulator PRIVATE
    ../simulator/sim_tdx_collateral.c ../simulator/sim_tdx_pki.c ../simulator/sim_tdx_quote.c)
