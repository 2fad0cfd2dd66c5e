foreach(name dns held hello request reply)
    cc_fuzz_target(egress_${name} SOURCES ${name}.c LIBRARIES cc_broker)
endforeach()
