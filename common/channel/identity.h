/* The channel's keys, all Ed25519, and the certificates that carry them through TLS.
 * Trust rests on keys alone: names and dates mean nothing, since a guest has no clock yet. */
#ifndef CC_COMMON_CHANNEL_IDENTITY_H
#define CC_COMMON_CHANNEL_IDENTITY_H

#include "common/openssl.h"

#define CC_KEY_SIZE 32

typedef struct {
    uint8_t bytes[CC_KEY_SIZE];
} cc_public_key;

CC_MUST_USE bool cc_key_generate(EVP_PKEY **out, cc_error *err);

/* Fails with CC_ERR_UNTRUSTED for NULL or any other kind of key. */
CC_MUST_USE bool cc_key_public(const EVP_PKEY *key, cc_public_key *out, cc_error *err);

CC_MUST_USE bool cc_key_certify(EVP_PKEY *subject, const char *subject_name, EVP_PKEY *issuer,
                                const char *issuer_name, X509 **out, cc_error *err);

#endif
