foreach(name tdx_event_log tdx_fetch tdx_parse tdx_policy tdx_rating tdx_trust)
    cc_unit_test(${name} SOURCES test_${name}.c fixture.c LIBRARIES cc_simulator)
endforeach()
cc_unit_test(tdx_bit_flips SOURCES test_tdx_bit_flips.c LIBRARIES ccverify)
