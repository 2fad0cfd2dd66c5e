/* The public objects, for code in this repository. */
#ifndef CC_ATTESTATION_VERIFIER_H
#define CC_ATTESTATION_VERIFIER_H

#include "attestation/core/evidence.h"
#include "attestation/core/signature.h"

CC_DEFINE_DROP(cc_verifier, cc_verifier_free)
CC_DEFINE_DROP(cc_request, cc_request_free)
CC_DEFINE_DROP(cc_verdict, cc_verdict_free)

struct cc_request {
    cc_buffer evidence; /* As given. */
    cc_part parts[CC_PARTS_MAX];
    size_t part_count;
    cc_pool *collateral; /* The caller's. */
    cc_pool *enclosed;   /* From the evidence's folder, so chosen by whoever sent it. */
    cc_pool *roots;
};

/* A request's evidence, decoded. `CC_AUTO(cc_decoded) decoded = {0};` owns it. */
typedef struct {
    cc_evidence evidence; /* Borrows from the request too. */
    cc_buffer bytes;
    json_t *document;
} cc_decoded;

CC_MUST_USE bool cc_request_decode(const cc_request *request, cc_decoded *out, cc_error *err);
void cc_decoded_drop(cc_decoded *decoded);

/* cc_verify(), also recording in `log` each signature check that it makes. */
CC_MUST_USE bool cc_verify_logged(const cc_verifier *verifier, const cc_request *request,
                                  const cc_policy *policy, time_t at, cc_signature_log *log,
                                  cc_verdict **verdict, cc_error *err);

/* cc_show(), as an object. */
CC_MUST_USE bool cc_show_object(const cc_request *request, json_t **out, cc_error *err);

#endif
