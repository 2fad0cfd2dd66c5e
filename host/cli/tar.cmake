target_link_libraries(cc-sandbox PRIVATE archive)
