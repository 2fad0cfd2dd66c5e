# The programs of the guest. They are static, which the sanitizers cannot be: a sanitized
# build links them dynamically, for the tests that run them outside a VM.
file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
list(FILTER sources EXCLUDE REGEX "/guest-init/(floor.c|floor_transfer.c|supervisor/)")
add_executable(cc-init ${sources})
target_link_libraries(cc-init PRIVATE cc_channel cc_collect seccomp)

file(GLOB sources CONFIGURE_DEPENDS supervisor/*.c)
add_executable(cc-supervisor ${sources})
target_link_libraries(cc-supervisor PRIVATE cc_common)

add_executable(floor-init floor.c port.c)
target_link_libraries(floor-init PRIVATE cc_common)
add_executable(floor-transfer floor_transfer.c port.c)
target_link_libraries(floor-transfer PRIVATE cc_common)
set_target_properties(floor-init floor-transfer
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(NOT CC_SANITIZE AND NOT CC_FUZZ)
    set(CMAKE_C_LINK_OPTIONS_PIE "") # Its -pie would undo -static-pie.
    # Stripped and without a build id: the measurement then depends on the code alone.
    foreach(program cc-init cc-supervisor floor-init floor-transfer)
        target_link_options(${program} PRIVATE -static-pie -s -Wl,--build-id=none
                            -Wl,-z,pack-relative-relocs)
    endforeach()
endif()
