/* For formats with several fields that may carry the verifier's challenge. */
#ifndef CC_ATTESTATION_CHALLENGE_H
#define CC_ATTESTATION_CHALLENGE_H

#include "attestation/core/policy.h"

/* Whether `field` is report data that the policy expects, followed by any zeros. It records
 * nothing and decides nothing: it only picks the field to give to cc_appraise_padded_field(). */
bool cc_challenge_is_in(const cc_policy *policy, cc_bytes field);

#endif
