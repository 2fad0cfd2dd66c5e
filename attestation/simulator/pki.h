/* Building blocks for development PKIs. Every name that is issued carries the marker by which a
 * verifier knows simulated evidence. */
#ifndef CC_ATTESTATION_SIMULATOR_PKI_H
#define CC_ATTESTATION_SIMULATOR_PKI_H

#include "common/buffer.h"
#include "common/openssl.h"

/* The default period of validity: so wide that no clock or test date falls outside it. */
#define CC_SIM_NOT_BEFORE ((time_t)1577836800) /* 2020-01-01 */
#define CC_SIM_NOT_AFTER ((time_t)2524607999)  /* 2049-12-31 */

/* RSA keys sign as AMD's do (PSS with SHA-384); P-256 with SHA-256, P-384 with SHA-384. */
typedef enum {
    CC_SIM_RSA4096,
    CC_SIM_P256,
    CC_SIM_P384
} cc_sim_key_type;

/* A key and its certificate. `CC_AUTO(cc_sim_identity) id = {0};` owns both. */
typedef struct {
    EVP_PKEY *key;
    X509 *cert;
} cc_sim_identity;

void cc_sim_identity_drop(cc_sim_identity *identity);

typedef struct {
    const char *oid;
    cc_bytes value; /* The contents of the OCTET STRING. */
    bool critical;
} cc_sim_extension;

typedef struct {
    const char *common_name;
    uint64_t serial;
    bool ca;
    int path_length;              /* Of a CA; negative for no limit. */
    time_t not_before, not_after; /* Zero selects the default. */
    const cc_sim_extension *extensions;
    size_t extension_count;
} cc_sim_cert_spec;

typedef struct {
    time_t this_update, next_update; /* Zero selects the default. */
    const X509 *revoked;             /* May be NULL. */
} cc_sim_crl_spec;

CC_MUST_USE bool cc_sim_key_new(cc_sim_key_type type, EVP_PKEY **out, cc_error *err);

/* Certifies `key`. With no issuer, the certificate is self-signed. */
CC_MUST_USE bool cc_sim_cert_issue(const cc_sim_identity *issuer, const cc_sim_cert_spec *spec,
                                   EVP_PKEY *key, X509 **out, cc_error *err);

/* A new key and its certificate. */
CC_MUST_USE bool cc_sim_identity_new(const cc_sim_identity *issuer, const cc_sim_cert_spec *spec,
                                     cc_sim_key_type type, cc_sim_identity *out, cc_error *err);

/* Each of these appends. A CRL is DER; a signature is ECDSA's r, then s, big-endian. */
CC_MUST_USE bool cc_sim_crl_issue(const cc_sim_identity *issuer, const cc_sim_crl_spec *spec,
                                  cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_sim_sign(EVP_PKEY *key, cc_bytes message, cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_sim_cert_der(const X509 *cert, cc_buffer *out, cc_error *err);
CC_MUST_USE bool cc_sim_cert_pem(const X509 *cert, cc_buffer *out, cc_error *err);

/* Fills `count` zeroed identities. The caller drops them, whether this succeeds or not. */
typedef bool cc_sim_create(const void *context, cc_sim_identity *identities, cc_error *err);

/* Loads `count` identities from the file `name` in `folder`. If it is not there, makes the folder,
 * calls `create` and saves the result with mode 0600; callers that race all get the same ones.
 * With no folder they are created and not saved. The caller drops them, even after a failure. */
CC_MUST_USE bool cc_sim_identities_open(const char *folder, const char *name, cc_sim_create *create,
                                        const void *context, cc_sim_identity *identities,
                                        size_t count, cc_error *err);

#endif
