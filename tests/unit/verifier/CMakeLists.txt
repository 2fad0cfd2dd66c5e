add_executable(write-snp-evidence write_snp_evidence.c)
target_link_libraries(write-snp-evidence PRIVATE cc_simulator)
