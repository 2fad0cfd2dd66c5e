#include "host/broker/launch/expectation.h"

#include <fcntl.h>

#define POLICY_FILE "attestation-policy.json"
#define POLICY_MAX ((size_t)1 << 20)

/* These differ for each launch. In the file they would add to what is accepted, not narrow it. */
static bool refuse_computed_keys(cc_bytes text, const char *path, cc_error *err) {
    static const char *const computed[] = {"measurements", "rtmrs", "host_data", "report_data"};
    CC_AUTO(json_t) *json = NULL;
    if (!cc_json_parse(text, path, &json, err)) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(computed); i++) {
        if (json_object_get(json, computed[i]) != NULL) {
            return CC_FAIL(err, CC_ERR_USAGE,
                           "%s: remove \"%s\", which the broker computes for each launch", path,
                           computed[i]);
        }
    }
    return true;
}

static bool read_owner_policy(cc_policy *policy, const char *home, cc_error *err) {
    cc_path path;
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_path_format(&path, err, "%s/" POLICY_FILE, home)) {
        return false;
    }
    if (faccessat(AT_FDCWD, path.text, F_OK, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT) {
        return true;
    }
    return cc_file_read(path.text, POLICY_MAX, &text, err) &&
           refuse_computed_keys(cc_buffer_bytes(&text), path.text, err) &&
           (cc_policy_read_json(policy, text.data, text.len, err) ||
            CC_FAIL_CONTEXT(err, "%s", path.text));
}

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
        const char *hex = cc_database_text(json_array_get(rows, i), "rtmr0");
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
    if (!cc_policy_new(&expected->policy, err)) {
        return false;
    }
    cc_policy_enforce_floors(expected->policy);
    cc_policy_require_crl(expected->policy);
    return read_owner_policy(expected->policy, broker->home.text, err) &&
           expect_launch(expected, broker, spec, blueprint, err);
}

void cc_expectation_drop(cc_expectation *expected) {
    cc_policy_free(CC_MOVE(expected->policy));
}
