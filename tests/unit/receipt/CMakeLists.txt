cc_unit_test(receipt SOURCES test_receipt.c LIBRARIES cc_receipt cc_simulator)
