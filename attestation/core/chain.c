/* Path building and validation (RFC 5280, section 6.1), for the short chains of the vendors. It is
 * not X509_verify_cert(), which needs keys from OpenSSL's slow decoders and cannot share a cache of
 * signatures. Constraints that are not processed here, on names and policies, are refused.
 * tests/unit/verifier/test_chain.c puts paths with each defect to both: whatever OpenSSL refuses,
 * this must. docs/library.md has the cost of its decoders. */
#include "attestation/core/chain.h"

#include <openssl/x509v3.h>
#include <string.h>

#include "attestation/core/signature.h"
#include "common/clock.h"
#include "common/text.h"

#define ATTEMPTS_MAX 64 /* Issuers tried in one search, so that a crowd of them costs little. */
#define DIGEST_BITS_MIN 128

/* Why a path ended. Of two that are as long, the later in this list says more. */
typedef enum {
    NO_ISSUER,
    UNFIT,
    BAD_SIGNATURE,
    UNKNOWN_ROOT,
    OUT_OF_DATE
} problem;

typedef struct {
    cc_appraisal *appraisal;
    const cc_pool *issuers;
    const cc_pin *pins;
    int attempts;
    cc_chain path;
    struct {
        problem problem;
        cc_chain path;
        const char *flaw; /* Of the last certificate, if UNFIT. */
    } best;
} search;

static const cc_cert *last(const cc_chain *path) {
    return path->certs[path->count - 1];
}

/* Notes why the current path ends, if that is the most telling failure so far. */
static bool dead_end(search *s, problem why, const char *flaw) {
    size_t len = s->path.count;
    size_t best_len = s->best.path.count;
    bool further = len != best_len ? len > best_len : why > s->best.problem;
    if (s->best.problem != OUT_OF_DATE && (why == OUT_OF_DATE || further)) {
        s->best.problem = why;
        s->best.path = s->path;
        s->best.flaw = flaw;
    }
    return false;
}

/* What unfits a certificate to stand at `position` in a path, or NULL. */
static const char *flaw_of(const cc_cert *cert, size_t position) {
    uint32_t flags = X509_get_extension_flags(cert->x509);
    int digest_bits = 0;
    if ((flags & EXFLAG_INVALID) != 0 || cert->key == NULL) {
        return "has a damaged extension or an unsupported key";
    }
    if ((flags & EXFLAG_CRITICAL) != 0 ||
        X509_get_ext_by_NID(cert->x509, NID_name_constraints, -1) >= 0 ||
        X509_get_ext_by_NID(cert->x509, NID_policy_constraints, -1) >= 0) {
        return "has a critical extension that is not supported";
    }
    if (X509_get_signature_info(cert->x509, NULL, NULL, &digest_bits, NULL) != 1 ||
        digest_bits < DIGEST_BITS_MIN) {
        return "is signed with a weak or unknown algorithm";
    }
    if (position == 0) {
        return NULL;
    }
    if ((flags & EXFLAG_CA) == 0 || (X509_get_key_usage(cert->x509) & KU_KEY_CERT_SIGN) == 0) {
        return "is not allowed to issue certificates";
    }
    long below = X509_get_pathlen(cert->x509);
    return below >= 0 && position - 1 > (size_t)below ? "may not have so many CAs below it" : NULL;
}

static const cc_pin *pin_of(const cc_cert *cert, const cc_pin *pins) {
    uint8_t *spki = NULL;
    int len = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(cert->x509), &spki);
    cc_fingerprint digest;
    cc_error ignored;
    bool ok =
        len > 0 && cc_digest(EVP_sha256(), (cc_bytes){spki, (size_t)len}, digest.bytes, &ignored);
    OPENSSL_free(spki);
    char hex[CC_HEX_SIZE(sizeof digest.bytes)];
    for (const cc_pin *pin = pins; ok && pin->name != NULL; pin++) {
        if (strcmp(pin->spki_sha256, cc_hex_encode(CC_BYTES_OF(digest.bytes), hex)) == 0) {
            return pin;
        }
    }
    return NULL;
}

bool cc_cert_is_current(const cc_appraisal *appraisal, const cc_cert *cert) {
    return appraisal->at >=
               cc_appraisal_start_of(appraisal, &cert->fingerprint, cert->not_before) &&
           appraisal->at <= cert->not_after;
}

static const cc_cert *first_out_of_date(const cc_chain *path, const cc_appraisal *appraisal) {
    for (size_t i = 0; i < path->count; i++) {
        if (!cc_cert_is_current(appraisal, path->certs[i])) {
            return path->certs[i];
        }
    }
    return NULL;
}

static bool ends_well(search *s) {
    const cc_cert *root = last(&s->path);
    s->path.pin = pin_of(root, s->pins);
    if (s->path.pin == NULL && !cc_pool_has(s->appraisal->roots, &root->fingerprint)) {
        return dead_end(s, UNKNOWN_ROOT, NULL);
    }
    /* A pin covers the key alone. This signature vouches for the dates and constraints. */
    if (!cc_cert_signed_by(s->appraisal, root, root)) {
        return dead_end(s, UNFIT, "has a wrong signature of its own");
    }
    return first_out_of_date(&s->path, s->appraisal) == NULL || dead_end(s, OUT_OF_DATE, NULL);
}

/* NOLINTBEGIN(misc-no-recursion): CC_CHAIN_MAX bounds it. */
static bool extend(search *s, const cc_cert *cert);

static bool try_issuers(search *s, const cc_pool *pool) {
    const X509_NAME *wanted = X509_get_issuer_name(last(&s->path)->x509);
    const cc_cert *issuer = NULL;
    for (size_t i = 0; (issuer = cc_pool_cert(pool, i)) != NULL; i++) {
        if (X509_NAME_cmp(X509_get_subject_name(issuer->x509), wanted) == 0 &&
            s->attempts++ < ATTEMPTS_MAX && extend(s, issuer)) {
            return true;
        }
    }
    return false;
}

/* Judges the certificate that was just added to the path, and looks for the rest. */
static bool completes(search *s) {
    size_t position = s->path.count - 1;
    const cc_cert *cert = s->path.certs[position];
    const char *flaw = flaw_of(cert, position);
    if (flaw != NULL) {
        return dead_end(s, UNFIT, flaw);
    }
    if (position > 0 && !cc_cert_signed_by(s->appraisal, s->path.certs[position - 1], cert)) {
        return dead_end(s, BAD_SIGNATURE, NULL);
    }
    if (cc_cert_is_self_issued(cert)) {
        return ends_well(s);
    }
    if (s->path.count == CC_CHAIN_MAX) {
        return dead_end(s, UNFIT, "is too far from any root");
    }
    return try_issuers(s, s->appraisal->roots) || try_issuers(s, s->issuers) ||
           dead_end(s, NO_ISSUER, NULL);
}

static bool extend(search *s, const cc_cert *cert) {
    s->path.certs[s->path.count++] = cert;
    if (completes(s)) {
        return true;
    }
    s->path.count--;
    return false;
}
/* NOLINTEND(misc-no-recursion) */

static bool reject_out_of_date(cc_appraisal *appraisal, const cc_chain *path) {
    const cc_cert *cert = first_out_of_date(path, appraisal);
    char what[CC_NAME_SIZE + 32];
    (void)snprintf(what, sizeof what, "the certificate %s", cert->name);
    if (path->pin == NULL) {
        cc_appraisal_mark_simulated(appraisal);
    }
    (void)!cc_appraise_period(appraisal, CC_CHECK_CHAIN, what, cert->not_before, cert->not_after);
    return false;
}

static bool reject(const search *s) {
    cc_appraisal *appraisal = s->appraisal;
    const cc_chain *path = &s->best.path;
    const cc_cert *cert = last(path);
    bool rootless = s->best.problem == UNKNOWN_ROOT ||
                    (s->best.problem == NO_ISSUER && cc_pool_cert(appraisal->roots, 0) == NULL);
    if (rootless && cc_cert_is_development(cert)) {
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_CHAIN,
                         "the evidence is simulated: it comes from a development root, not from "
                         "hardware. To allow that, trust the root (cc-verify --root FILE)");
    }
    char issuer[CC_NAME_SIZE];
    switch (s->best.problem) {
    case NO_ISSUER:
        return CC_REJECT(
            appraisal, CC_REASON_COLLATERAL_MISSING, CC_CHECK_CHAIN,
            "the certificate %s, which issued %s, is missing; add it with --collateral",
            cc_name_text(X509_get_issuer_name(cert->x509), issuer), cert->name);
    case UNFIT:
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_CHAIN, "the certificate %s %s",
                         cert->name, s->best.flaw);
    case BAD_SIGNATURE:
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_CHAIN,
                         "the certificate %s is not signed by the %s at hand: it was changed, or "
                         "belongs to another chain",
                         path->certs[path->count - 2]->name, cert->name);
    case UNKNOWN_ROOT:
        return CC_REJECT(appraisal, CC_REASON_CHAIN, CC_CHECK_CHAIN,
                         "the chain ends in a root named %s whose key is not the vendor's pinned "
                         "one. Only if you know it to be sound, trust it with --root",
                         cert->name);
    default:
        return reject_out_of_date(appraisal, path);
    }
}

bool cc_chain_verify(cc_appraisal *appraisal, const cc_cert *leaf, const cc_pool *issuers,
                     const cc_pin *pins, cc_chain *out, cc_error *err) {
    (void)err; /* Every failure here is a reject. */
    if (cc_cert_is_development(leaf)) {
        cc_appraisal_mark_simulated(appraisal);
    }
    search s = {.appraisal = appraisal, .issuers = issuers, .pins = pins};
    if (!extend(&s, leaf)) {
        return reject(&s);
    }
    if (s.path.pin == NULL) {
        cc_appraisal_mark_simulated(appraisal);
    }
    *out = s.path;
    return true;
}

bool cc_appraise_period(cc_appraisal *appraisal, const char *check, const char *what, time_t from,
                        time_t until) {
    char limit[CC_TIME_SIZE];
    char now[CC_TIME_SIZE];
    if (appraisal->at < from) {
        return CC_REJECT(appraisal, CC_REASON_EXPIRED, check,
                         "%s is not valid before %s, and the time is %s. Check the clock, or --at",
                         what, cc_time_format(from, limit), cc_time_format(appraisal->at, now));
    }
    if (appraisal->at > until) {
        return CC_REJECT(appraisal, CC_REASON_EXPIRED, check,
                         "%s expired at %s, and the time is %s. Get a newer one, or judge old "
                         "evidence as of its own day with --at",
                         what, cc_time_format(until, limit), cc_time_format(appraisal->at, now));
    }
    return true;
}
