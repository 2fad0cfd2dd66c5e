foreach(name cloud_binary cloud_json)
    cc_fuzz_target(${name} SOURCES fuzz_${name}.c LIBRARIES ccverify)
endforeach()
