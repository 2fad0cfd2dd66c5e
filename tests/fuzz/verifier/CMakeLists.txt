foreach(name collateral evidence policy)
    cc_fuzz_target(${name} SOURCES fuzz_${name}.c LIBRARIES ccverify)
endforeach()
add_dependencies(fuzzers write-snp-evidence)
