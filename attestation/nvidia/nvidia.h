/* Verifying the reports of NVIDIA's GPUs, and the answers of NVIDIA's attestation service (NRAS).
 */
#ifndef CC_ATTESTATION_NVIDIA_H
#define CC_ATTESTATION_NVIDIA_H

#include "attestation/core/format.h"

extern const cc_format cc_nvidia_gpu_format;
extern const cc_format cc_nvidia_nras_format;

#endif
