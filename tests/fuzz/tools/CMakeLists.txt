foreach(name sse message server)
    cc_fuzz_target(tools_${name} SOURCES ${name}.c LIBRARIES cc_broker)
endforeach()
