#include "attestation/core/challenge.h"

bool cc_challenge_is_in(const cc_policy *policy, cc_bytes field) {
    cc_bytes challenges = cc_buffer_bytes(&policy->expected[CC_FIELD_REPORT_DATA]);
    cc_bytes challenge;
    cc_error end;
    while (challenges.len > 0 && cc_read_sized16(&challenges, "a value", &challenge, &end)) {
        cc_bytes rest = field;
        if (cc_bytes_take_prefix(&rest, challenge) && cc_bytes_all_zero(rest)) {
            return true;
        }
    }
    return false;
}
