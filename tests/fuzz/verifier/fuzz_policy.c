/* The input is a policy file. */
#include "attestation/core/policy.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static cc_policy *defaults;
    cc_error err;
    CC_AUTO(cc_policy) *policy = NULL;
    if ((defaults == NULL && !cc_policy_new(&defaults, &err)) ||
        !cc_policy_copy(defaults, &policy, &err)) {
        abort();
    }
    bool read = cc_policy_read_json(policy, data, size, &err);
    bool relaxed = policy->allow_debug || policy->allow_migration || policy->waiver.present;
    if ((!read && relaxed) || cc_policy_takes_tcb_status(policy, "Revoked") ||
        policy->snp.floors.count > CC_SNP_FLOORS_MAX) {
        abort();
    }
    return 0;
}
