/* Verifying that an answer comes from NRAS. Its keys are a key set given as a root or, without
 * one, the set that the service serves. A key set among the collateral is never used. */
#ifndef CC_ATTESTATION_NVIDIA_NRAS_TRUST_H
#define CC_ATTESTATION_NVIDIA_NRAS_TRUST_H

#include "attestation/core/appraisal.h"
#include "attestation/nvidia/nras_answer.h"

#define CC_NRAS_ISSUER "https://nras.attestation.nvidia.com"
#define CC_CHECK_NRAS_TOKEN "nras-token"

/* Checks each token's signature, issuer and dates, and that the GPUs' are exactly those that the
 * overall token lists. A token may begin up to `skew_s` after appraisal->at. It does not judge what
 * they say. Fails as cc_format.verify does. */
CC_MUST_USE bool cc_nras_authenticate(cc_appraisal *appraisal, const cc_nras_answer *answer,
                                      time_t skew_s, cc_error *err);

#endif
