# Programs for the end-to-end tests of the collateral services and of cc-attest.
add_executable(sim-evidence sim_evidence.c)
target_link_libraries(sim-evidence PRIVATE cc_simulator)

add_executable(verify-in-threads verify_in_threads.c)
target_link_libraries(verify-in-threads PRIVATE ccverify)
