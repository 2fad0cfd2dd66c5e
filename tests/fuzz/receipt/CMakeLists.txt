cc_fuzz_target(receipt SOURCES fuzz_receipt.c LIBRARIES cc_receipt)
