/* The reports of one machine's GPUs: one report alone, or the JSON lists of NVIDIA's tools and of
 * Trustee, where each report has its chain beside it. */
#ifndef CC_ATTESTATION_NVIDIA_GPU_EVIDENCE_H
#define CC_ATTESTATION_NVIDIA_GPU_EVIDENCE_H

#include "attestation/core/evidence.h"
#include "attestation/nvidia/gpu_report.h"

typedef struct {
    cc_buffer report_bytes;
    cc_gpu_report report;   /* Borrows from report_bytes. */
    cc_buffer certificates; /* Empty for a report alone, whose chain comes as collateral. */
} cc_gpu;

/* `CC_AUTO(cc_gpu_list) list = {0};` Nothing in it is trusted yet. */
typedef struct {
    cc_gpu *gpus;
    size_t count;
} cc_gpu_list;

void cc_gpu_list_drop(cc_gpu_list *list);

bool cc_gpu_list_detect(const cc_evidence *evidence);

/* Reads 1 to CC_GPUS_MAX reports. The caller drops `out`, whether this succeeds or not. */
CC_MUST_USE bool cc_gpu_list_read(const cc_evidence *evidence, cc_gpu_list *out, cc_error *err);

#endif
