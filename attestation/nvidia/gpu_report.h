/* An NVIDIA GPU's attestation report: an SPDM 1.1 GET_MEASUREMENTS request, then its signed
 * response (DMTF DSP0274 1.1, "GET_MEASUREMENTS request and MEASUREMENTS response messages"). */
#ifndef CC_ATTESTATION_NVIDIA_GPU_REPORT_H
#define CC_ATTESTATION_NVIDIA_GPU_REPORT_H

#include "common/bytes.h"

#define CC_GPUS_MAX 32 /* In one piece of evidence. */
#define CC_GPU_NONCE_SIZE 32
#define CC_GPU_FWID_SIZE 48
#define CC_GPU_VERSION_SIZE 32

/* It borrows from the input, and nothing in it is trusted yet. */
typedef struct {
    cc_bytes whole; /* Without padding. */
    cc_bytes signed_bytes;
    cc_bytes signature; /* r and s, big-endian. */

    cc_bytes nonce;                       /* The requester's. */
    cc_bytes measurements[UINT8_MAX + 1]; /* By block index; NULL `data` where there is none. */
    bool versioned_opaque_data;
    char driver_version[CC_GPU_VERSION_SIZE];
    char vbios_version[CC_GPU_VERSION_SIZE];
    cc_bytes fwid; /* Empty from early drivers. */
} cc_gpu_report;

/* Whether the bytes begin as such a request does. */
bool cc_gpu_report_detect(cc_bytes bytes);

/* Only zero bytes may follow the signature. */
CC_MUST_USE bool cc_gpu_report_parse(cc_bytes bytes, cc_gpu_report *out, cc_error *err);

#endif
