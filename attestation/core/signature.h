/* Every signature check goes through here, so `cc-verify bench` can replay them as its floor. */
#ifndef CC_ATTESTATION_SIGNATURE_H
#define CC_ATTESTATION_SIGNATURE_H

#include "attestation/core/appraisal.h"

/* An ECDSA signature is r, then s, big-endian and each as long as the curve's order. */
typedef enum {
    CC_ECDSA_P256_SHA256,
    CC_ECDSA_P384_SHA384,
    CC_RSA_PKCS1_SHA256,
} cc_signature_scheme;

/* False for a wrong signature, a NULL key or one of another type or curve, and any failure.
 * These record no finding. */
CC_MUST_USE bool cc_signature_valid(cc_appraisal *appraisal, cc_signature_scheme scheme,
                                    EVP_PKEY *key, cc_bytes message, cc_bytes signature);

/* These remember a success. */
CC_MUST_USE bool cc_cert_signed_by(cc_appraisal *appraisal, const cc_cert *cert,
                                   const cc_cert *issuer);
CC_MUST_USE bool cc_crl_signed_by(cc_appraisal *appraisal, const cc_crl *crl,
                                  const cc_cert *issuer);

/* The checks that appraisals really made, not those answered from the cache. */
typedef struct cc_signature_log cc_signature_log;
CC_MUST_USE bool cc_signature_log_new(cc_signature_log **out, cc_error *err);
void cc_signature_log_free(cc_signature_log *log);
CC_DEFINE_DROP(cc_signature_log, cc_signature_log_free)
size_t cc_signature_log_count(const cc_signature_log *log);

/* Makes each check again with OpenSSL alone, on keys and messages that are ready. */
CC_MUST_USE bool cc_signature_log_replay(const cc_signature_log *log, cc_error *err);

#endif
