/* Parsed certificates and CRLs: immutable, shared between threads, and not trusted. */
#ifndef CC_ATTESTATION_X509_H
#define CC_ATTESTATION_X509_H

#include "attestation/core/cache.h"
#include "common/buffer.h"
#include "common/openssl.h"

/* The organisation (O) in every name that a simulator issues. */
#define CC_DEVELOPMENT_MARKER "cc-sandbox development (simulated)"

#define CC_NAME_SIZE 80

typedef struct {
    cc_buffer der;
    cc_fingerprint fingerprint;
    /* Decoding the key is most of the time that OpenSSL 3.0 takes to parse one, so `x509` is parsed
     * without it: X509_get0_pubkey() and X509_verify_cert() do not work on it. Use `key`. */
    X509 *x509;
    EVP_PKEY *key;           /* RSA, P-256, P-384 or P-521; NULL for any other. */
    char name[CC_NAME_SIZE]; /* The subject's common name, safe to print. */
    time_t not_before, not_after;
} cc_cert;

typedef struct {
    cc_buffer der;
    cc_fingerprint fingerprint;
    X509_CRL *x509;
    time_t this_update, next_update;
} cc_crl;

/* Exactly one DER object. Formats get theirs from a pool instead. */
CC_MUST_USE bool cc_cert_parse(cc_bytes der, cc_cert **out, cc_error *err);
CC_MUST_USE bool cc_crl_parse(cc_bytes der, cc_crl **out, cc_error *err);
void cc_cert_free(cc_cert *cert);
void cc_crl_free(cc_crl *crl);
CC_DEFINE_DROP(cc_cert, cc_cert_free)
CC_DEFINE_DROP(cc_crl, cc_crl_free)

/* The contents of an extension's OCTET STRING. False if it is absent or there twice. */
bool cc_cert_extension(const cc_cert *cert, const char *dotted_oid, cc_bytes *out);

/* The common name, safe to print, or "(unnamed)". Returns `out`. */
char *cc_name_text(const X509_NAME *name, char out[CC_NAME_SIZE]);

/* Whether the issuer's name has the marker. Anyone can write it: it only ever lowers trust. */
bool cc_cert_is_development(const cc_cert *cert);

bool cc_cert_is_self_issued(const cc_cert *cert);

/* Public keys from bare big-endian numbers. `curve` is "P-256", "P-384" or "P-521", and `xy` the
 * two coordinates. A point that is not on the curve is CC_ERR_MALFORMED. */
CC_MUST_USE bool cc_key_from_point(const char *curve, cc_bytes xy, EVP_PKEY **out, cc_error *err);
CC_MUST_USE bool cc_key_from_rsa(cc_bytes modulus, cc_bytes exponent, EVP_PKEY **out,
                                 cc_error *err);

#endif
