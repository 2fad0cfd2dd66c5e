/* The policy file. docs/policy.md describes it. */
#include <string.h>

#include "attestation/core/policy.h"
#include "attestation/core/settings.h"
#include "attestation/snp/floors.h"
#include "common/text.h"

#define POLICY_VERSION 1

typedef struct {
    cc_policy *policy;
    cc_field field;
} field_target;

static bool read_hex(const json_t *value, cc_buffer *out, cc_error *err) {
    const char *text = NULL;
    return cc_setting_string(value, &text, err) && cc_setting_hex(text, out, err);
}

static bool read_value(void *target, json_t *value, cc_error *err) {
    const field_target *to = target;
    CC_AUTO(cc_buffer) bytes = {0};
    return read_hex(value, &bytes, err) &&
           cc_policy_expect(to->policy, to->field, bytes.data, bytes.len, err);
}

static bool read_values(cc_policy *policy, cc_field field, json_t *value, cc_error *err) {
    cc_policy_forget(policy, field);
    return cc_setting_each(&(field_target){policy, field}, value, read_value, err);
}

static bool read_measurements(void *policy, json_t *value, cc_error *err) {
    return read_values(policy, CC_FIELD_MEASUREMENT, value, err);
}

static bool read_report_data(void *policy, json_t *value, cc_error *err) {
    return read_values(policy, CC_FIELD_REPORT_DATA, value, err);
}

static bool read_host_data(void *policy, json_t *value, cc_error *err) {
    return read_values(policy, CC_FIELD_HOST_DATA, value, err);
}

static bool read_chips(void *policy, json_t *value, cc_error *err) {
    return read_values(policy, CC_FIELD_CHIP, value, err);
}

/* An object from register number to values, for the fields from `first` to before `end`. */
static bool read_registers(cc_policy *policy, cc_field first, cc_field end, json_t *registers,
                           cc_error *err) {
    if (json_object_size(registers) == 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "expected an object such as {\"0\": \"HEX\"}");
    }
    for (cc_field field = first; field < end; field++) {
        cc_policy_forget(policy, field);
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (registers, key, value) {
        uint64_t index = 0;
        if (!cc_number_parse(key, "a register", 0, end - first - 1, &index, err)) {
            return false;
        }
        cc_field field = (cc_field)(first + index);
        if (cc_policy_expects(policy, field)) {
            return CC_FAIL(err, CC_ERR_USAGE, "register %u is there twice", field - first);
        }
        if (!read_values(policy, field, value, err)) {
            return CC_FAIL_CONTEXT(err, "%s", key);
        }
    }
    return true;
}

static bool read_rtmrs(void *policy, json_t *value, cc_error *err) {
    return read_registers(policy, CC_FIELD_RTMR0, CC_FIELD_PCR0, value, err);
}

static bool read_pcrs(void *policy, json_t *value, cc_error *err) {
    return read_registers(policy, CC_FIELD_PCR0, CC_FIELD_COUNT, value, err);
}

static bool read_version(void *policy, json_t *value, cc_error *err) {
    (void)policy;
    return json_integer_value(value) == POLICY_VERSION ||
           CC_FAIL(err, CC_ERR_USAGE, "expected the number %d, the version that this program reads",
                   POLICY_VERSION);
}

static bool read_kind(void *policy, json_t *value, cc_error *err) {
    const char *kind = NULL;
    return cc_setting_string(value, &kind, err) && cc_policy_add_kind(policy, kind, err);
}

static bool read_kinds(void *policy, json_t *value, cc_error *err) {
    ((cc_policy *)policy)->kinds = 0;
    return cc_setting_each(policy, value, read_kind, err);
}

static bool read_allow_debug(void *policy, json_t *value, cc_error *err) {
    return cc_setting_bool(value, &((cc_policy *)policy)->allow_debug, err);
}

static bool read_allow_migration(void *policy, json_t *value, cc_error *err) {
    return cc_setting_bool(value, &((cc_policy *)policy)->allow_migration, err);
}

static bool read_enforce_floors(void *policy, json_t *value, cc_error *err) {
    return cc_setting_bool(value, &((cc_policy *)policy)->enforce_floors, err);
}

static bool read_waiver_expires(void *policy, json_t *value, cc_error *err) {
    return cc_setting_time(value, &((cc_policy *)policy)->waiver.expires, err);
}

static bool read_waiver_reason(void *target, json_t *value, cc_error *err) {
    cc_policy *policy = target;
    return cc_setting_text(value, sizeof policy->waiver.reason, policy->waiver.reason, err);
}

static bool read_waiver(void *policy, json_t *value, cc_error *err) {
    static const cc_setting settings[] = {
        {"expires", read_waiver_expires, true},
        {"reason", read_waiver_reason, true},
        {0},
    };
    ((cc_policy *)policy)->waiver.present = true;
    return cc_settings_read(policy, value, settings, err);
}

static bool read_vmpl(void *policy, json_t *value, cc_error *err) {
    uint32_t vmpl = 0;
    return cc_setting_number(value, UINT32_MAX, &vmpl, err) &&
           cc_policy_allow_vmpl(policy, vmpl, err);
}

static bool read_vmpls(void *policy, json_t *value, cc_error *err) {
    ((cc_policy *)policy)->snp.vmpls = 0;
    return cc_setting_each(policy, value, read_vmpl, err);
}

static bool read_product(void *policy, json_t *value, cc_error *err) {
    const char *name = NULL;
    cc_snp_product product = CC_SNP_PRODUCT_COUNT;
    if (!cc_setting_string(value, &name, err) || !cc_snp_product_parse(name, &product, err)) {
        return false;
    }
    ((cc_policy *)policy)->snp.products |= 1U << product;
    return true;
}

static bool read_products(void *policy, json_t *value, cc_error *err) {
    ((cc_policy *)policy)->snp.products = 0;
    return cc_setting_each(policy, value, read_product, err);
}

static bool read_require_crl(void *policy, json_t *value, cc_error *err) {
    return cc_setting_bool(value, &((cc_policy *)policy)->snp.require_crl, err);
}

static bool read_min_tcb(void *target, json_t *products, cc_error *err) {
    cc_policy *policy = target;
    if (json_object_size(products) == 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "expected an object such as {\"Genoa\": {\"snp\": 27}}");
    }
    memset(policy->snp.min_tcb, 0, sizeof policy->snp.min_tcb);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (products, name, value) {
        cc_snp_product product = CC_SNP_PRODUCT_COUNT;
        if (!cc_snp_product_parse(name, &product, err)) {
            return false;
        }
        if (!cc_snp_tcb_raise(&policy->snp.min_tcb[product], product, value, err)) {
            return CC_FAIL_CONTEXT(err, "%s", name);
        }
    }
    return true;
}

static bool read_floors(void *policy, json_t *value, cc_error *err) {
    return cc_snp_floors_read(value, &((cc_policy *)policy)->snp.floors, err);
}

static bool read_snp(void *policy, json_t *value, cc_error *err) {
    static const cc_setting settings[] = {
        {"vmpls", read_vmpls, false},
        {"products", read_products, false},
        {"require_crl", read_require_crl, false},

        {"min_tcb", read_min_tcb, false},
        {"floors", read_floors, false},
        {0},
    };
    return cc_settings_read(policy, value, settings, err);
}

static bool read_status(void *policy, json_t *value, cc_error *err) {
    const char *status = NULL;
    return cc_setting_string(value, &status, err) &&
           cc_policy_allow_tcb_status(policy, status, err);
}

static bool read_statuses(void *policy, json_t *value, cc_error *err) {
    ((cc_policy *)policy)->tdx.statuses = 0;
    return cc_policy_allow_tcb_status(policy, "UpToDate", err) &&
           cc_setting_each(policy, value, read_status, err);
}

static bool read_min_evaluation_number(void *target, json_t *value, cc_error *err) {
    cc_policy *policy = target;
    return cc_setting_number(value, UINT32_MAX, &policy->tdx.min_evaluation_number, err);
}

static bool read_min_tee_tcb_svn(void *target, json_t *value, cc_error *err) {
    cc_policy *policy = target;
    CC_AUTO(cc_buffer) bytes = {0};
    if (!read_hex(value, &bytes, err)) {
        return false;
    }
    if (bytes.len != sizeof policy->tdx.min_tee_tcb_svn) {
        return CC_FAIL(err, CC_ERR_USAGE, "expected 16 bytes, found %zu", bytes.len);
    }
    memcpy(policy->tdx.min_tee_tcb_svn, bytes.data, bytes.len);
    return true;
}

static bool read_allow_service_td(void *policy, json_t *value, cc_error *err) {
    return cc_setting_bool(value, &((cc_policy *)policy)->tdx.allow_service_td, err);
}

static bool read_required_attributes(void *policy, json_t *value, cc_error *err) {
    return cc_setting_bits(value, &((cc_policy *)policy)->tdx.required_attributes, err);
}

static bool read_forbidden_attributes(void *policy, json_t *value, cc_error *err) {
    return cc_setting_bits(value, &((cc_policy *)policy)->tdx.forbidden_attributes, err);
}

static bool read_tdx(void *policy, json_t *value, cc_error *err) {
    static const cc_setting settings[] = {
        {"tcb_statuses", read_statuses, false},
        {"min_evaluation_number", read_min_evaluation_number, false},
        {"min_tee_tcb_svn", read_min_tee_tcb_svn, false},
        {"allow_service_td", read_allow_service_td, false},
        {"required_attributes", read_required_attributes, false},
        {"forbidden_attributes", read_forbidden_attributes, false},
        {0},
    };
    return cc_settings_read(policy, value, settings, err);
}

bool cc_policy_read_json(cc_policy *policy, const void *text, size_t len, cc_error *err) {
    static const cc_setting settings[] = {
        {"version", read_version, true},
        {"kinds", read_kinds, false},
        {"measurements", read_measurements, false},
        {"rtmrs", read_rtmrs, false},
        {"pcrs", read_pcrs, false},
        {"report_data", read_report_data, false},
        {"host_data", read_host_data, false},
        {"chips", read_chips, false},
        {"allow_debug", read_allow_debug, false},
        {"allow_migration", read_allow_migration, false},
        {"enforce_floors", read_enforce_floors, false},
        {"tcb_waiver", read_waiver, false},
        {"snp", read_snp, false},
        {"tdx", read_tdx, false},
        {0},
    };
    if (len > CC_INPUT_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a policy may have %zu bytes", CC_INPUT_MAX);
    }
    CC_AUTO(json_t) *json = NULL;
    CC_AUTO(cc_policy) *draft = NULL;
    if (!cc_json_parse((cc_bytes){text, len}, "the policy", &json, err) ||
        !cc_policy_copy(policy, &draft, err) || !cc_settings_read(draft, json, settings, err)) {
        return false;
    }
    cc_policy old = *policy;
    *policy = *draft;
    *draft = old;
    return true;
}
