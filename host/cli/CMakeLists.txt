add_executable(cc-sandbox
    bench.c cli.c client.c doctor.c embedded.c floor.c forward.c main.c placement.c release.c
    report.c run.c secret.c selftest.c session.c)
target_link_libraries(cc-sandbox PRIVATE cc_doctor cc_home ccverify curl)
install(TARGETS cc-sandbox)
