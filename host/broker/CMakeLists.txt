add_library(cc_broker STATIC
    broker.c daemon.c
    api/events.c api/exchange.c api/process_routes.c api/release_routes.c api/routes.c
    api/sandbox_routes.c api/secret_routes.c api/server.c
    launch/driver.c launch/expectation.c launch/fault.c launch/launch.c launch/opening.c
    launch/blueprint.c launch/owner_policy.c launch/spec.c launch/verdict.c
    sandbox/call.c sandbox/environment.c sandbox/registry.c sandbox/sandbox.c
    state/launches.c state/releases.c state/secrets.c state/state.c state/database.c state/vault.c)
target_link_libraries(cc_broker PUBLIC ccverify cc_link cc_channel cc_home microhttpd sqlite3)

add_executable(cc-broker main.c)
target_link_libraries(cc-broker PRIVATE cc_broker)
install(TARGETS cc-broker)
