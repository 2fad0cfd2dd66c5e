target_link_libraries(cc_broker PUBLIC z)
