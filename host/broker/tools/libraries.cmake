target_link_libraries(cc_broker PUBLIC curl pcre2-8 m)
