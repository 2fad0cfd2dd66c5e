add_library(cc_launcher STATIC
    bridge.c domain_xml.c file_cache.c janitor.c launch.c libvirt.c libvirt_api.c plan.c processor.c qemu.c
    qemu_command.c qmp.c relay.c scratch_file.c uart.c
    confine/account.c confine/cgroup.c confine/confine.c confine/landlock.c confine/namespaces.c
    confine/seccomp.c)
target_link_libraries(cc_launcher PUBLIC cc_doctor cc_link cc_simulator seccomp)

add_executable(cc-launch main.c)
target_link_libraries(cc-launch PRIVATE cc_launcher)

if(CC_SANITIZE OR CC_FUZZ)
    # AddressSanitizer wraps the XDR functions that libvirt calls, and looks for them only at start.
    target_link_options(cc-launch PRIVATE -Wl,--push-state,--no-as-needed,-l:libtirpc.so.3,--pop-state)
endif()
