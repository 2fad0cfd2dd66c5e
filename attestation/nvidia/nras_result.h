/* Judging what authentic tokens of NRAS say. The claims are in NVIDIA's "Claims Guide". */
#ifndef CC_ATTESTATION_NVIDIA_NRAS_RESULT_H
#define CC_ATTESTATION_NVIDIA_NRAS_RESULT_H

#include "attestation/nvidia/nras_trust.h"

#define CC_CHECK_NRAS "nras-result"
#define CC_CLAIM_APPRAISED "measurements_appraised"

#define CC_NRAS_DRIVER_VERSION "x-nvidia-gpu-driver-version"
#define CC_NRAS_VBIOS_VERSION "x-nvidia-gpu-vbios-version"

/* The overall result, as the answer states it. */
bool cc_nras_passed(const cc_nras_answer *answer);

/* Rejects unless every token is of a GPU that NRAS passed, with matching measurements and secure
 * boot, and applies the policy on debugging. */
CC_MUST_USE bool cc_nras_appraise_result(cc_appraisal *appraisal, const cc_nras_answer *answer);

#endif
