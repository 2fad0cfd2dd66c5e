#include "attestation/core/pcr.h"

#include <stdio.h>

json_t *cc_digests_json(const cc_bytes *digests, size_t count) {
    CC_AUTO(json_t) *object = json_object();
    for (size_t i = 0; i < count; i++) {
        char key[24];
        (void)snprintf(key, sizeof key, "%zu", i);
        if (digests[i].data != NULL &&
            json_object_set_new(object, key, cc_json_hex(digests[i])) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(object);
}

bool cc_policy_expects_pcrs(const cc_policy *policy) {
    for (cc_field field = CC_FIELD_PCR0; field < CC_FIELD_COUNT; field++) {
        if (cc_policy_expects(policy, field)) {
            return true;
        }
    }
    return false;
}

bool cc_appraise_pcrs(cc_appraisal *appraisal, const cc_bytes pcrs[CC_PCR_COUNT]) {
    for (unsigned i = 0; i < CC_PCR_COUNT; i++) {
        if (pcrs[i].data != NULL && !cc_appraise_field(appraisal, CC_FIELD_PCR0 + i, pcrs[i])) {
            return false;
        }
    }
    return true;
}
