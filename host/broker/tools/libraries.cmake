target_link_libraries(cc_broker PUBLIC pcre2-8 m)
