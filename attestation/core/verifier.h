/* The public objects, for code in this repository. */
#ifndef CC_ATTESTATION_VERIFIER_H
#define CC_ATTESTATION_VERIFIER_H

#include "attestation/core/policy.h"

CC_DEFINE_DROP(cc_verifier, cc_verifier_free)
CC_DEFINE_DROP(cc_request, cc_request_free)
CC_DEFINE_DROP(cc_verdict, cc_verdict_free)

#endif
