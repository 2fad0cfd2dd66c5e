/* An answer of NRAS: a detached EAT bundle (RFC 9711, section 5) of JWTs,
 *     [["JWT", OVERALL], {"GPU-0": TOKEN, ...}]
 * in which the overall token lists the digest of each GPU's. */
#ifndef CC_ATTESTATION_NVIDIA_NRAS_ANSWER_H
#define CC_ATTESTATION_NVIDIA_NRAS_ANSWER_H

#include "attestation/nvidia/gpu_report.h"
#include "common/json.h"

/* Of all tokens together. A GPU's takes about 3 KiB; parsing can take 60 times its size. */
#define CC_NRAS_TOKENS_MAX ((size_t)256 << 10)

/* A JWS in compact form (RFC 7515, section 7.1) that says it is signed with ES384. */
typedef struct {
    const char *name; /* Its key in the answer, which is printable; or "overall". */
    cc_bytes text;
    cc_bytes signed_bytes;
    cc_buffer signature;
    json_t *header;
    json_t *claims;
    const char *kid; /* Printable. */
} cc_nras_token;

/* `CC_AUTO(cc_nras_answer) answer = {0};` It borrows from the JSON, and is not trusted yet. */
typedef struct {
    cc_nras_token overall;
    uint8_t nonce[CC_GPU_NONCE_SIZE]; /* The overall token's. */
    cc_nras_token gpus[CC_GPUS_MAX];
    size_t gpu_count;
} cc_nras_answer;

void cc_nras_answer_drop(cc_nras_answer *answer);

bool cc_nras_answer_detect(const json_t *json);

/* The caller drops `out`, whether this succeeds or not. */
CC_MUST_USE bool cc_nras_answer_parse(json_t *json, cc_nras_answer *out, cc_error *err);

#endif
