/* Scope cleanup and error reporting for OpenSSL, and one-shot digests and randomness. */
#ifndef CC_COMMON_OPENSSL_H
#define CC_COMMON_OPENSSL_H

#include <openssl/bio.h>
#include <openssl/bn.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/x509.h>

#include "common/bytes.h"
#include "common/cleanup.h"

CC_DEFINE_DROP(BIGNUM, BN_free)
CC_DEFINE_DROP(BIO, BIO_free_all)
CC_DEFINE_DROP(ECDSA_SIG, ECDSA_SIG_free)
CC_DEFINE_DROP(EVP_CIPHER_CTX, EVP_CIPHER_CTX_free)
CC_DEFINE_DROP(EVP_MD_CTX, EVP_MD_CTX_free)
CC_DEFINE_DROP(EVP_PKEY, EVP_PKEY_free)
CC_DEFINE_DROP(EVP_PKEY_CTX, EVP_PKEY_CTX_free)
CC_DEFINE_DROP(X509, X509_free)
CC_DEFINE_DROP(X509_CRL, X509_CRL_free)

/* Fails with `what`, then OpenSSL's oldest queued reason, and empties the thread's queue. */
#define CC_FAIL_OPENSSL(err, code, what) (cc_error_set_openssl((err), (code), (what)), false)
void cc_error_set_openssl(cc_error *err, cc_code code, const char *what);

/* `out` holds the digest's size. */
CC_MUST_USE bool cc_digest(const EVP_MD *algorithm, cc_bytes bytes, uint8_t *out, cc_error *err);

CC_MUST_USE bool cc_random(uint8_t *out, size_t len, cc_error *err);

#endif
