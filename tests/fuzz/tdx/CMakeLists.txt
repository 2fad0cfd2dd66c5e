foreach(name tdx_document tdx_event_log tdx_quote)
    cc_fuzz_target(${name} SOURCES fuzz_${name}.c LIBRARIES ccverify)
endforeach()
