/* The policy checks that every format shares. */
#include "attestation/core/appraisal.h"

#include <stdio.h>
#include <string.h>

#include "attestation/core/verdict.h"
#include "common/text.h"

#define SHOWN_MAX 64
#define SHOWN_SIZE (CC_HEX_SIZE(SHOWN_MAX) + 3)

_Static_assert(CC_FIELD_COUNT <= 64, "fields_checked has a bit for each field");

bool cc_appraise_kind(cc_appraisal *appraisal, const char *kind) {
    appraisal->verdict->kind = kind;
    return cc_policy_takes_kind(appraisal->policy, kind) ||
           CC_REJECT(appraisal, CC_REASON_POLICY, CC_CHECK_KIND,
                     "the evidence is of kind %s, which the policy does not take", kind);
}

bool cc_appraise_debug(cc_appraisal *appraisal, bool debug, const char *evidence_of) {
    if (!debug) {
        cc_appraisal_pass(appraisal, CC_CHECK_DEBUG, "the guest is not debuggable");
        return true;
    }
    if (!appraisal->policy->allow_debug) {
        return CC_REJECT(appraisal, CC_REASON_DEBUG, CC_CHECK_DEBUG,
                         "the guest is debuggable (%s), so its host can read its memory. Launch it "
                         "without debugging, or for a test pass --allow-debug",
                         evidence_of);
    }
    cc_appraisal_skip(appraisal, CC_CHECK_DEBUG, "debuggable, which the policy allows");
    cc_appraisal_warn(appraisal, "the guest is debuggable (%s): its host can read its memory",
                      evidence_of);
    return true;
}

bool cc_appraise_migration(cc_appraisal *appraisal, bool migratable, const char *evidence_of) {
    if (!migratable) {
        cc_appraisal_pass(appraisal, CC_CHECK_MIGRATION, "the guest cannot be migrated");
        return true;
    }
    if (!appraisal->policy->allow_migration) {
        return CC_REJECT(appraisal, CC_REASON_POLICY, CC_CHECK_MIGRATION,
                         "the guest is migratable (%s), so a migration agent can export its "
                         "memory. Launch it without migration, or set allow_migration in a policy",
                         evidence_of);
    }
    cc_appraisal_skip(appraisal, CC_CHECK_MIGRATION, "migratable, which the policy allows");
    cc_appraisal_warn(appraisal, "the guest is migratable (%s): an agent can export its memory",
                      evidence_of);
    return true;
}

static const char *shown(cc_bytes value, char out[SHOWN_SIZE]) {
    if (value.len <= SHOWN_MAX) {
        return value.len == 0 ? "empty" : cc_hex_encode(value, out);
    }
    (void)cc_hex_encode((cc_bytes){value.data, SHOWN_MAX}, out);
    memcpy(out + 2 * SHOWN_MAX, "...", sizeof "...");
    return out;
}

static const char *meaning_of_mismatch(cc_field field) {
    switch (field) {
    case CC_FIELD_REPORT_DATA:
        return "The evidence is replayed, or was made for another challenge; ask for a new one";
    case CC_FIELD_HOST_DATA:
        return "The guest was launched with another configuration, or for someone else";
    case CC_FIELD_CHIP:
        return "If that machine is yours, add it to the policy's chips";
    default:
        return "The guest runs other software than expected; compare the files and the VM's shape";
    }
}

static bool reject_field(cc_appraisal *appraisal, cc_field field, cc_bytes found) {
    cc_bytes values = cc_buffer_bytes(&appraisal->policy->expected[field]);
    cc_bytes last = {0};
    size_t count = 0;
    for (cc_error end; values.len > 0 && cc_read_sized16(&values, "a value", &last, &end);) {
        count++;
    }
    char name[CC_FIELD_NAME_SIZE];
    char found_hex[SHOWN_SIZE];
    char expected[SHOWN_SIZE];
    if (count == 1) {
        (void)shown(last, expected);
    } else {
        (void)snprintf(expected, sizeof expected, "one of the policy's %zu values", count);
    }
    bool binds = field == CC_FIELD_REPORT_DATA || field == CC_FIELD_HOST_DATA;
    (void)cc_field_name(field, name);
    return CC_REJECT(appraisal, binds ? CC_REASON_BINDING : CC_REASON_POLICY, name,
                     "%s is %s, expected %s. %s", name, shown(found, found_hex), expected,
                     meaning_of_mismatch(field));
}

static bool appraise_field(cc_appraisal *appraisal, cc_field field, cc_bytes found, bool padded) {
    char name[CC_FIELD_NAME_SIZE];
    char hex[SHOWN_SIZE];
    appraisal->fields_checked |= UINT64_C(1) << field;
    if (field == CC_FIELD_MEASUREMENT) {
        /* Nitro's launch measurement is its PCR 0, and may be expected under either name. */
        appraisal->launch_pinned = cc_policy_lists(appraisal->policy, field, found, false) ||
                                   cc_policy_lists(appraisal->policy, CC_FIELD_PCR0, found, false);
    }
    if (!cc_policy_expects(appraisal->policy, field)) {
        if (field == CC_FIELD_MEASUREMENT || field == CC_FIELD_REPORT_DATA) {
            cc_appraisal_skip(appraisal, cc_field_name(field, name), "none expected; found %s",
                              shown(found, hex));
        }
        return true;
    }
    if (!cc_policy_lists(appraisal->policy, field, found, padded)) {
        return reject_field(appraisal, field, found);
    }
    cc_appraisal_pass(appraisal, cc_field_name(field, name), "%s", shown(found, hex));
    return true;
}

bool cc_appraise_field(cc_appraisal *appraisal, cc_field field, cc_bytes found) {
    return appraise_field(appraisal, field, found, false);
}

bool cc_appraise_padded_field(cc_appraisal *appraisal, cc_field field, cc_bytes found) {
    return appraise_field(appraisal, field, found, true);
}

bool cc_appraise_nothing_left(cc_appraisal *appraisal) {
    for (cc_field field = 0; field < CC_FIELD_COUNT; field++) {
        if (cc_policy_expects(appraisal->policy, field) &&
            (appraisal->fields_checked >> field & 1) == 0) {
            char name[CC_FIELD_NAME_SIZE];
            (void)cc_field_name(field, name);
            return CC_REJECT(appraisal, CC_REASON_POLICY, name,
                             "the policy expects a value of %s, and this %s evidence has none",
                             name, appraisal->verdict->kind);
        }
    }
    return true;
}
