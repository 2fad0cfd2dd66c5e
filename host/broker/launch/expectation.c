#include "host/broker/launch/expectation.h"

#include "host/broker/launch/owner_policy.h"

static bool expect_register(cc_policy *policy, int field, const uint8_t *value, cc_error *err) {
    return cc_policy_expect(policy, (cc_field)field, value, CC_REGISTER_SIZE, err);
}

static bool expect_rtmr0(cc_expectation *expected, const cc_broker *broker, const cc_spec *spec,
                         const cc_blueprint *blueprint, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    uint8_t value[CC_REGISTER_SIZE];
    if (!cc_releases_enrolled(broker->state.database, &blueprint->trusted, expected->shape, &rows,
                              err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *hex = cc_json_text(json_array_get(rows, i), "rtmr0");
        if (!cc_hex_decode_exact(hex, "an enrolled RTMR0", sizeof value, value, err) ||
            !expect_register(expected->policy, CC_FIELD_RTMR0, value, err)) {
            return false;
        }
    }
    expected->lacks_rtmr0 = !expected->simulated && json_array_size(rows) == 0;
    return !expected->simulated ||
           (cc_measure_simulated_rtmr0(spec->cpus, spec->memory_mib, value, err) &&
            expect_register(expected->policy, CC_FIELD_RTMR0, value, err));
}

static bool expect_launch(cc_expectation *expected, const cc_broker *broker, const cc_spec *spec,
                          const cc_blueprint *blueprint, cc_error *err) {
    static const uint8_t never_extended[CC_REGISTER_SIZE];
    cc_policy *policy = expected->policy;
    bool tdx = cc_tee_is_tdx(spec->tee);
    cc_registers registers;
    if (!cc_policy_require_kind(policy, tdx ? "tdx" : "snp", err) ||
        !cc_policy_expect(policy, CC_FIELD_HOST_DATA, blueprint->vm.host_data,
                          cc_tee_host_data_size(spec->tee), err) ||
        !cc_release_measure(blueprint->trusted.release, spec->tee, spec->cpus, &registers, err) ||
        !expect_register(policy, CC_FIELD_MEASUREMENT, registers.measurement, err)) {
        return false;
    }
    return !tdx || (expect_rtmr0(expected, broker, spec, blueprint, err) &&
                    expect_register(policy, CC_FIELD_RTMR0 + 1, registers.rtmr1, err) &&
                    expect_register(policy, CC_FIELD_RTMR0 + 2, registers.rtmr2, err) &&
                    expect_register(policy, CC_FIELD_RTMR0 + 3, never_extended, err));
}

bool cc_expectation_make(cc_expectation *expected, const cc_broker *broker, const cc_spec *spec,
                         const cc_blueprint *blueprint, cc_error *err) {
    expected->simulated = cc_tee_is_simulated(spec->tee);
    expected->release = cc_release_name(blueprint->trusted.release);
    expected->host_data_hex = blueprint->host_data_hex;
    (void)cc_spec_shape(spec, expected->shape);
    return cc_owner_policy_load(broker->home.text, &expected->policy, err) &&
           expect_launch(expected, broker, spec, blueprint, err);
}

void cc_expectation_drop(cc_expectation *expected) {
    cc_policy_free(CC_MOVE(expected->policy));
}
