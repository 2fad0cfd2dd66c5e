# The format of receipts, which the broker writes and cc-verify checks.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(cc_receipt STATIC ${sources})
target_link_libraries(cc_receipt PUBLIC ccverify)
target_link_libraries(cc-verify PRIVATE cc_receipt)
