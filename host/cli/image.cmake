target_link_libraries(cc-sandbox PRIVATE cc_image)
