cc_unit_test(egress SOURCES egress.c LIBRARIES cc_broker)
cc_unit_test(trust SOURCES trust.c ${PROJECT_SOURCE_DIR}/guest-init/network/trust.c
             LIBRARIES cc_common)
