# Programs for tests/e2e/test_launcher*.py and test_doctor.py, in <build>/tests.
add_executable(fake-qemu fake_qemu.c)
add_executable(host-without host_without.c)
target_link_libraries(host-without PRIVATE seccomp)
add_executable(detect-tee detect_tee.c)
target_link_libraries(detect-tee PRIVATE cc_doctor)
set_target_properties(fake-qemu host-without detect-tee PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# It runs confined, where a sanitizer's run time cannot start.
target_compile_options(fake-qemu PRIVATE -fno-sanitize=all)
target_link_options(fake-qemu PRIVATE -fno-sanitize=all -static-pie)
