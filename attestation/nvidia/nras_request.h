/* Asking NRAS to appraise the measurements of GPUs that we have verified. */
#ifndef CC_ATTESTATION_NVIDIA_NRAS_REQUEST_H
#define CC_ATTESTATION_NVIDIA_NRAS_REQUEST_H

#include "attestation/nvidia/gpu_device.h"
#include "attestation/nvidia/nras_result.h"

/* The devices share one nonce. The answer must be about that nonce and exactly these devices.
 * Needs appraisal->services. Fails as cc_format.verify does. */
CC_MUST_USE bool cc_nras_request_appraisal(cc_appraisal *appraisal, const cc_gpu_device *devices,
                                           size_t count, cc_error *err);

#endif
