/* Certificate paths to a pinned root, and revocation. Each function rejects by itself; on success
 * it records nothing, so that the format can say in its own words what passed. */
#ifndef CC_ATTESTATION_CHAIN_H
#define CC_ATTESTATION_CHAIN_H

#include "attestation/core/appraisal.h"

#define CC_CHAIN_MAX 8

/* A list of pins ends with {NULL}. */
typedef struct {
    const char *name;
    const char *spki_sha256; /* Lower-case hex, of the DER SubjectPublicKeyInfo. */
} cc_pin;

typedef struct {
    const cc_cert *certs[CC_CHAIN_MAX]; /* Leaf first, root last. */
    size_t count;
    const cc_pin *pin; /* NULL if the root is one that the caller gave. */
} cc_chain;

/* Finds a path from `leaf` through `issuers` to a self-signed root whose key is pinned or in
 * appraisal->roots, checking signatures, dates, CA constraints and critical extensions. The caller
 * checks the path's length and roles. Marks the verdict simulated unless the root is pinned.
 * Reasons: chain, expired, or collateral-missing when an issuer is not there. */
CC_MUST_USE bool cc_chain_verify(cc_appraisal *appraisal, const cc_cert *leaf,
                                 const cc_pool *issuers, const cc_pin *pins, cc_chain *out,
                                 cc_error *err);

/* Checks `cert` against every CRL in appraisal->pool that its (verified) `issuer` signed; one of
 * them must be current. Reasons: chain (revoked), signature, expired, collateral-missing. */
CC_MUST_USE bool cc_chain_check_revocation(cc_appraisal *appraisal, const cc_cert *cert,
                                           const cc_cert *issuer, cc_error *err);

/* By serial number alone: the caller checks whose CRL it is. */
bool cc_crl_lists(const cc_crl *crl, const cc_cert *cert);

typedef enum {
    CC_CRL_ABSENT,
    CC_CRL_STALE,
    CC_CRL_CURRENT
} cc_crl_state;

/* The best that appraisal->pool has under that issuer's name, unverified: is a fetch needed? */
cc_crl_state cc_chain_crl_state(const cc_appraisal *appraisal, const X509_NAME *issuer);

/* The same among the caller's collateral alone, which a guest or its host cannot choose. */
cc_crl_state cc_chain_given_crl_state(const cc_appraisal *appraisal, const X509_NAME *issuer);

/* Whether appraisal->at is within the dates, as cc_appraisal_start_of() reads them. */
bool cc_cert_is_current(const cc_appraisal *appraisal, const cc_cert *cert);
bool cc_crl_is_current(const cc_appraisal *appraisal, const cc_crl *crl);

/* Rejects as expired unless appraisal->at is from `from` to `until`. `what` names the thing. */
CC_MUST_USE bool cc_appraise_period(cc_appraisal *appraisal, const char *check, const char *what,
                                    time_t from, time_t until);

#endif
