add_executable(cc-load broker.c client.c floor.c guest.c host.c main.c phase.c)
target_link_libraries(cc-load PRIVATE cc_launcher cc_broker curl)
