file(GLOB sources CONFIGURE_DEPENDS *.c */*.c */*/*.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
add_library(cc_broker STATIC ${sources})
target_link_libraries(cc_broker PUBLIC ccverify cc_link cc_channel cc_home sqlite3)

file(GLOB migrations CONFIGURE_DEPENDS state/migrations/*.sql)
cc_embed(cc_broker migrations.inc ${migrations})

# What else each folder links.
file(GLOB lists CONFIGURE_DEPENDS */libraries.cmake)
foreach(list ${lists})
    include(${list})
endforeach()

add_executable(cc-broker main.c)
target_link_libraries(cc-broker PRIVATE cc_broker)
