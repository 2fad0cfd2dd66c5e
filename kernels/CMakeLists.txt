# The `guest` target: the release, the busybox image and the benchmark's floor, where the programs
# look for them, in ../share/cc-sandbox from their own folder.
set(share ${PROJECT_BINARY_DIR}/share/cc-sandbox)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(made ${CMAKE_CURRENT_BINARY_DIR})

if(CC_SANITIZE OR CC_FUZZ)
    # A guest cannot be sanitized, so these programs boot the one of the plain build.
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/build/share ${PROJECT_BINARY_DIR}/share SYMBOLIC)
    return()
endif()

# Each script is quick when its work is done already, so the target always runs them.
add_custom_target(guest
    COMMAND ${CMAKE_COMMAND} -E make_directory ${share}/images
    COMMAND ${here}/build-kernel ${made}/kernel
    COMMAND ${here}/build-busybox-image ${share}/images
    COMMAND ${here}/build-tools ${made}/kernel
    COMMAND ${here}/build-initramfs ${made}/initramfs $<TARGET_FILE:cc-init>
            supervisor=$<TARGET_FILE:cc-supervisor> tools.json=${made}/kernel/tools.json
    COMMAND ${here}/build-initramfs ${share}/floor-initramfs $<TARGET_FILE:floor-init>
    COMMAND ${here}/build-initramfs ${share}/floor-transfer-initramfs $<TARGET_FILE:floor-transfer>
    COMMAND ${here}/assemble-release ${share}/release $<TARGET_FILE:cc-verify> ${made}/kernel
            ${made}/initramfs ${PROJECT_BINARY_DIR}/firmware
    USES_TERMINAL VERBATIM)
