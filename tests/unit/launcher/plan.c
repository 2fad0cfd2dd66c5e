#include "host/launcher/plan.h"

#include "tests/unit/unit.h"

#define GUEST_MIB 8192

static uint64_t limit_mib(cc_tee tee, bool dump) {
    cc_plan plan = {.vm = {.tee = tee, .accel = CC_ACCEL_KVM, .memory_mib = GUEST_MIB},
                    .dump = dump};
    return cc_plan_memory_limit_mib(&plan);
}

static void test_only_a_dump_on_hardware_gets_room_for_a_second_copy(void **state) {
    (void)state;
    uint64_t usual = GUEST_MIB + GUEST_MIB / 8 + 512;
    for (cc_tee tee = 0; tee < CC_TEE_COUNT; tee++) {
        assert_int_equal(limit_mib(tee, false), usual);
    }
    assert_int_equal(limit_mib(CC_TEE_SNP, true), usual + GUEST_MIB);
    assert_int_equal(limit_mib(CC_TEE_TDX, true), usual + GUEST_MIB);
    assert_int_equal(limit_mib(CC_TEE_SIM, true), usual);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_a_dump_on_hardware_gets_room_for_a_second_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
