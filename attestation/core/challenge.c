#include "attestation/core/challenge.h"

bool cc_challenge_is_in(const cc_policy *policy, cc_bytes field) {
    return cc_policy_lists(policy, CC_FIELD_REPORT_DATA, field, true);
}
