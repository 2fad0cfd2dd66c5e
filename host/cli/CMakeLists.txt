file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_executable(cc-sandbox ${sources})
target_link_libraries(cc-sandbox PRIVATE cc_doctor cc_home ccverify curl)

# What else some commands link.
file(GLOB lists CONFIGURE_DEPENDS *.cmake)
foreach(list ${lists})
    include(${list})
endforeach()
