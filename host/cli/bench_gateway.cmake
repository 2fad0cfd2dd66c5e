# `bench gateway` plays a client and a server with the broker's HTTP code.
set(http ${PROJECT_SOURCE_DIR}/host/broker/http)
target_sources(cc-sandbox PRIVATE ${http}/body.c ${http}/head.c ${http}/syntax.c ${http}/wire.c)
target_link_libraries(cc-sandbox PRIVATE ssl)
