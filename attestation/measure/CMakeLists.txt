target_sources(ccverify PRIVATE
    authenticode.c measure.c ovmf.c snp_launch.c snp_vmsa.c stand_in.c tdx_launch.c tee.c)
