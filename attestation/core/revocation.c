/* Revocation by complete, directly issued CRLs (RFC 5280, section 6.3). */
#include "attestation/core/chain.h"

#include <openssl/x509v3.h>

#include "attestation/core/signature.h"

#define ATTEMPTS_MAX 64 /* CRLs of one issuer, so that a crowd of them costs little. */

static bool names_issuer(const cc_crl *crl, const X509_NAME *issuer) {
    return X509_NAME_cmp(X509_CRL_get_issuer(crl->x509), issuer) == 0;
}

bool cc_crl_is_current(const cc_appraisal *appraisal, const cc_crl *crl) {
    return appraisal->at >= cc_appraisal_start_of(appraisal, &crl->fingerprint, crl->this_update) &&
           appraisal->at <= crl->next_update;
}

static cc_crl_state state_in(const cc_pool *pool, const X509_NAME *issuer,
                             const cc_appraisal *appraisal) {
    cc_crl_state state = CC_CRL_ABSENT;
    const cc_crl *crl = NULL;
    for (size_t i = 0; state != CC_CRL_CURRENT && (crl = cc_pool_crl(pool, i)) != NULL; i++) {
        if (names_issuer(crl, issuer)) {
            state = cc_crl_is_current(appraisal, crl) ? CC_CRL_CURRENT : CC_CRL_STALE;
        }
    }
    return state;
}

cc_crl_state cc_chain_crl_state(const cc_appraisal *appraisal, const X509_NAME *issuer) {
    return state_in(appraisal->pool, issuer, appraisal);
}

cc_crl_state cc_chain_given_crl_state(const cc_appraisal *appraisal, const X509_NAME *issuer) {
    return state_in(appraisal->given, issuer, appraisal);
}

/* A critical extension marks a delta CRL or one of limited scope, whose silence proves nothing. */
static bool is_usable(cc_appraisal *appraisal, const cc_crl *crl, const cc_cert *issuer) {
    return (X509_get_key_usage(issuer->x509) & KU_CRL_SIGN) != 0 &&
           X509_CRL_get_ext_by_critical(crl->x509, 1, -1) < 0 &&
           cc_crl_signed_by(appraisal, crl, issuer);
}

bool cc_crl_lists(const cc_crl *crl, const cc_cert *cert) {
    X509_REVOKED *entry = NULL;
    return X509_CRL_get0_by_serial(crl->x509, &entry, X509_get0_serialNumber(cert->x509)) != 0;
}

bool cc_chain_check_revocation(cc_appraisal *appraisal, const cc_cert *cert, const cc_cert *issuer,
                               cc_error *err) {
    const cc_crl *best = NULL;
    const cc_crl *crl = NULL;
    int named = 0;
    for (size_t i = 0; (crl = cc_pool_crl(appraisal->pool, i)) != NULL; i++) {
        if (!names_issuer(crl, X509_get_subject_name(issuer->x509))) {
            continue;
        }
        if (++named > ATTEMPTS_MAX) {
            return CC_FAIL(err, CC_ERR_LIMIT, "more than %d CRLs of %s", ATTEMPTS_MAX,
                           issuer->name);
        }
        if (!is_usable(appraisal, crl, issuer)) {
            continue;
        }
        /* Revocation is for good, so a list that has run out still counts against it. */
        if (cc_crl_lists(crl, cert)) {
            return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_REVOCATION,
                             "the certificate %s is revoked by %s, so nothing under it can be "
                             "trusted. Get the platform's current certificates",
                             cert->name, issuer->name);
        }
        if (best == NULL || cc_crl_is_current(appraisal, crl) ||
            (!cc_crl_is_current(appraisal, best) && crl->next_update > best->next_update)) {
            best = crl;
        }
    }
    if (named == 0) {
        return CC_REJECT(appraisal, CC_REASON_COLLATERAL_MISSING, CC_CHECK_REVOCATION,
                         "the CRL of %s is missing; add it with --collateral", issuer->name);
    }
    if (best == NULL) {
        return CC_REJECT(appraisal, CC_REASON_SIGNATURE, CC_CHECK_REVOCATION,
                         "the CRL in the name of %s is not a complete list signed by it: it was "
                         "changed, or belongs to another chain. Fetch it again",
                         issuer->name);
    }
    char what[CC_NAME_SIZE + 32];
    (void)snprintf(what, sizeof what, "the CRL of %s", issuer->name);
    return cc_crl_is_current(appraisal, best) ||
           cc_appraise_period(appraisal, CC_CHECK_REVOCATION, what, best->this_update,
                              best->next_update);
}
