/* Verifying that one report comes from a genuine GPU. */
#ifndef CC_ATTESTATION_NVIDIA_GPU_DEVICE_H
#define CC_ATTESTATION_NVIDIA_GPU_DEVICE_H

#include "attestation/core/chain.h"
#include "attestation/nvidia/gpu_certificate.h"
#include "attestation/nvidia/gpu_evidence.h"

/* It borrows from the evidence and the appraisal. */
typedef struct {
    const cc_gpu_report *report;
    cc_chain chain; /* The firmware's certificate, the chip's own, then NVIDIA's. */
    char chip[CC_GPU_CHIP_SIZE];
    char ueid[CC_GPU_UEID_SIZE];
} cc_gpu_device;

/* Checks chain, signature and FWID. Fails as cc_format.verify does, and records no success. */
CC_MUST_USE bool cc_gpu_device_verify(cc_appraisal *appraisal, const cc_gpu *gpu, size_t index,
                                      cc_gpu_device *out, cc_error *err);

#define CC_CHECK_FWID "fwid"

#endif
