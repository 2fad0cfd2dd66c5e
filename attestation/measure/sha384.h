/* SHA-384 of a message that is not in one piece. */
#ifndef CC_ATTESTATION_MEASURE_SHA384_H
#define CC_ATTESTATION_MEASURE_SHA384_H

#include "attestation/measure/measure.h"
#include "common/openssl.h"

/* *context is the caller's to free, even after a failure. */
CC_MUST_USE static inline bool cc_sha384_start(EVP_MD_CTX **context, cc_error *err) {
    *context = EVP_MD_CTX_new();
    return (*context != NULL && EVP_DigestInit_ex(*context, EVP_sha384(), NULL) == 1) ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot start SHA-384");
}

CC_MUST_USE static inline bool cc_sha384_add(EVP_MD_CTX *context, cc_bytes bytes, cc_error *err) {
    return EVP_DigestUpdate(context, bytes.data, bytes.len) == 1 ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot compute SHA-384");
}

CC_MUST_USE static inline bool cc_sha384_finish(EVP_MD_CTX *context, uint8_t out[CC_REGISTER_SIZE],
                                                cc_error *err) {
    return EVP_DigestFinal_ex(context, out, NULL) == 1 ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot finish SHA-384");
}

#endif
