#include "attestation/core/policy.h"

#include <stdio.h>
#include <string.h>

#include "attestation/snp/floors.h"

#define SHA384_SIZE 48
#define VMPL_MAX 3

static const char *const kinds[] = {
    "snp", "tdx", "azure-snp", "azure-tdx", "nitro", "nvidia-gpu", "nvidia-nras", NULL,
};

static const char *const tcb_statuses[] = {
    "UpToDate",
    "SWHardeningNeeded",
    "ConfigurationNeeded",
    "ConfigurationAndSWHardeningNeeded",
    "OutOfDate",
    "OutOfDateConfigurationNeeded",
    "TDRelaunchAdvised",
    "TDRelaunchAdvisedConfigurationNeeded",
    NULL,
};

/* Bit n for the nth name, or 0. */
static unsigned bit_of(const char *const *names, const char *name) {
    for (unsigned i = 0; names[i] != NULL; i++) {
        if (strcmp(names[i], name) == 0) {
            return 1U << i;
        }
    }
    return 0;
}

static bool add_named(const char *const *names, const char *name, const char *what, unsigned *bits,
                      cc_error *err) {
    *bits |= bit_of(names, name);
    if (bit_of(names, name) != 0) {
        return true;
    }
    cc_error_set(err, CC_ERR_USAGE, "'%.40s' is not %s; expected %s", name, what, names[0]);
    for (size_t i = 1; names[i] != NULL; i++) {
        cc_error_set(err, CC_ERR_USAGE, "%s, %s", err->message, names[i]);
    }
    return false;
}

bool cc_policy_new(cc_policy **out, cc_error *err) {
    CC_AUTO(cc_policy) *policy = malloc(sizeof *policy);
    if (policy == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *policy = (cc_policy){
        .kinds = ~0U,
        .snp = {.vmpls = 1U << 0, .products = ~0U},
        .tdx = {.statuses = bit_of(tcb_statuses, "UpToDate"), .allow_service_td = true},
    };
    if (!cc_snp_floors_shipped(&policy->snp.floors, err) ||
        !cc_tdx_floor_shipped(&policy->tdx.floor, err)) {
        return false;
    }
    *out = CC_MOVE(policy);
    return true;
}

bool cc_policy_copy(const cc_policy *policy, cc_policy **out, cc_error *err) {
    CC_AUTO(cc_policy) *copy = malloc(sizeof *copy);
    if (copy == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *copy = *policy;
    memset(copy->expected, 0, sizeof copy->expected);
    for (cc_field field = 0; field < CC_FIELD_COUNT; field++) {
        if (cc_policy_expects(policy, field) &&
            !cc_buffer_append(&copy->expected[field], cc_buffer_bytes(&policy->expected[field]),
                              err)) {
            return false;
        }
    }
    *out = CC_MOVE(copy);
    return true;
}

void cc_policy_free(cc_policy *policy) {
    for (cc_field field = 0; policy != NULL && field < CC_FIELD_COUNT; field++) {
        cc_policy_forget(policy, field);
    }
    free(policy);
}

char *cc_field_name(cc_field field, char out[CC_FIELD_NAME_SIZE]) {
    static const char *const names[] = {
        [CC_FIELD_MEASUREMENT] = CC_CHECK_MEASUREMENT,
        [CC_FIELD_REPORT_DATA] = CC_CHECK_REPORT_DATA,
        [CC_FIELD_HOST_DATA] = CC_CHECK_HOST_DATA,
        [CC_FIELD_CHIP] = CC_CHECK_CHIP,
    };
    if (field >= CC_FIELD_PCR0) {
        (void)snprintf(out, CC_FIELD_NAME_SIZE, "pcr%u", field - CC_FIELD_PCR0);
    } else if (field >= CC_FIELD_RTMR0) {
        (void)snprintf(out, CC_FIELD_NAME_SIZE, "rtmr%u", field - CC_FIELD_RTMR0);
    } else {
        (void)snprintf(out, CC_FIELD_NAME_SIZE, "%s", names[field]);
    }
    return out;
}

/* A value of a size that no evidence has is a slip in typing, and better caught here. */
static const char *size_needed(cc_field field, size_t len) {
    switch (field) {
    case CC_FIELD_REPORT_DATA:
        return len >= 1 && len <= CC_POLICY_VALUE_MAX ? NULL : "1 to 1024";
    case CC_FIELD_HOST_DATA:
        return len >= 1 && len <= SHA384_SIZE ? NULL : "1 to 48";
    case CC_FIELD_CHIP:
        return len == 8 || len == 16 || len == 64 ? NULL : "64 (SNP), 8 (Turin) or 16 (TDX)";
    default:
        if (field >= CC_FIELD_PCR0) {
            return len == 32 || len == SHA384_SIZE || len == 64 ? NULL : "32, 48 or 64";
        }
        return len == SHA384_SIZE ? NULL : "48";
    }
}

bool cc_policy_expect(cc_policy *policy, cc_field field, const void *value, size_t len,
                      cc_error *err) {
    if ((unsigned)field >= CC_FIELD_COUNT) {
        return CC_FAIL(err, CC_ERR_USAGE, "there is no field %u", field);
    }
    char name[CC_FIELD_NAME_SIZE];
    if (size_needed(field, len) != NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "a value of %s has %s bytes, not %zu",
                       cc_field_name(field, name), size_needed(field, len), len);
    }
    cc_buffer *values = &policy->expected[field];
    return cc_buffer_reserve(values, 2 + len, err) && cc_buffer_append_le(values, 2, len, err) &&
           cc_buffer_append(values, (cc_bytes){value, len}, err);
}

void cc_policy_forget(cc_policy *policy, cc_field field) {
    if ((unsigned)field < CC_FIELD_COUNT) {
        cc_buffer_drop(&policy->expected[field]);
    }
}

bool cc_policy_lists(const cc_policy *policy, cc_field field, cc_bytes found, bool padded) {
    cc_bytes values = cc_buffer_bytes(&policy->expected[field]);
    cc_bytes value;
    cc_error end;
    while (values.len > 0 && cc_read_sized16(&values, "a value", &value, &end)) {
        cc_bytes rest = found;
        if (cc_bytes_take_prefix(&rest, value) &&
            (padded ? cc_bytes_all_zero(rest) : rest.len == 0)) {
            return true;
        }
    }
    return false;
}

bool cc_policy_expects(const cc_policy *policy, cc_field field) {
    return policy->expected[field].len > 0;
}

bool cc_policy_add_kind(cc_policy *policy, const char *kind, cc_error *err) {
    return add_named(kinds, kind, "a kind of evidence", &policy->kinds, err);
}

bool cc_policy_require_kind(cc_policy *policy, const char *kind, cc_error *err) {
    unsigned bit = 0;
    if (!add_named(kinds, kind, "a kind of evidence", &bit, err)) {
        return false;
    }
    policy->kinds &= bit;
    return true;
}

bool cc_policy_takes_kind(const cc_policy *policy, const char *kind) {
    return policy->kinds == ~0U || (policy->kinds & bit_of(kinds, kind)) != 0;
}

void cc_policy_enforce_floors(cc_policy *policy) {
    policy->enforce_floors = true;
}

void cc_policy_require_crl(cc_policy *policy) {
    policy->snp.require_crl = true;
}

void cc_policy_allow_debug(cc_policy *policy) {
    policy->allow_debug = true;
}

bool cc_policy_allow_vmpl(cc_policy *policy, unsigned vmpl, cc_error *err) {
    if (vmpl > VMPL_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a VMPL is from 0 to %d, not %u", VMPL_MAX, vmpl);
    }
    policy->snp.vmpls |= 1U << vmpl;
    return true;
}

bool cc_policy_allow_tcb_status(cc_policy *policy, const char *status, cc_error *err) {
    return add_named(tcb_statuses, status, "a TCB status that can be allowed",
                     &policy->tdx.statuses, err);
}

bool cc_policy_takes_tcb_status(const cc_policy *policy, const char *status) {
    return (policy->tdx.statuses & bit_of(tcb_statuses, status)) != 0;
}
