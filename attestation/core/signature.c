#include "attestation/core/signature.h"

#include <openssl/err.h>
#include <string.h>

#define LOG_MAX 256

static const struct {
    const char *key_type;
    int curve_bits;
    const EVP_MD *(*digest)(void);
} schemes[] = {
    [CC_ECDSA_P256_SHA256] = {"EC", 256, EVP_sha256},
    [CC_ECDSA_P384_SHA384] = {"EC", 384, EVP_sha384},
    [CC_RSA_PKCS1_SHA256] = {"RSA", 0, EVP_sha256},
};

/* One check, ready for OpenSSL: of a certificate, of a CRL, or of a message. */
typedef struct {
    EVP_PKEY *key;
    X509 *cert;
    X509_CRL *crl;
    const EVP_MD *digest;
    cc_bytes message, signature;
} check;

struct cc_signature_log {
    size_t count;
    bool incomplete;
    check checks[LOG_MAX];     /* Each holds a reference to its objects. */
    cc_buffer copies[LOG_MAX]; /* Its message, then its signature. */
};

static bool run(const check *c) {
    if (c->cert != NULL) {
        return X509_verify(c->cert, c->key) == 1;
    }
    if (c->crl != NULL) {
        return X509_CRL_verify(c->crl, c->key) == 1;
    }
    CC_AUTO(EVP_MD_CTX) *context = EVP_MD_CTX_new();
    return context != NULL && EVP_DigestVerifyInit(context, NULL, c->digest, NULL, c->key) == 1 &&
           EVP_DigestVerify(context, c->signature.data, c->signature.len, c->message.data,
                            c->message.len) == 1;
}

static void record(cc_signature_log *log, check c) {
    cc_error ignored;
    if (log->count == LOG_MAX || !cc_buffer_append(&log->copies[log->count], c.message, &ignored) ||
        !cc_buffer_append(&log->copies[log->count], c.signature, &ignored)) {
        log->incomplete = true;
        return;
    }
    c.message.data = log->copies[log->count].data;
    c.signature.data = c.message.data + c.message.len;
    (void)EVP_PKEY_up_ref(c.key);
    if (c.cert != NULL) {
        (void)X509_up_ref(c.cert);
    }
    if (c.crl != NULL) {
        (void)X509_CRL_up_ref(c.crl);
    }
    log->checks[log->count++] = c;
}

static bool holds(cc_appraisal *appraisal, check c) {
    if (c.key == NULL || !run(&c)) {
        ERR_clear_error();
        return false;
    }
    if (appraisal->signature_log != NULL) {
        record(appraisal->signature_log, c);
    }
    return true;
}

static bool encode_ecdsa(cc_bytes raw, cc_buffer *der) {
    int half = (int)raw.len / 2;
    CC_AUTO(BIGNUM) *r = BN_bin2bn(raw.data, half, NULL);
    CC_AUTO(BIGNUM) *s = BN_bin2bn(raw.data + half, half, NULL);
    CC_AUTO(ECDSA_SIG) *signature = ECDSA_SIG_new();
    if (r == NULL || s == NULL || signature == NULL ||
        ECDSA_SIG_set0(signature, CC_MOVE(r), CC_MOVE(s)) != 1) {
        return false;
    }
    uint8_t *encoded = NULL;
    int len = i2d_ECDSA_SIG(signature, &encoded);
    cc_error ignored;
    bool ok = len > 0 && cc_buffer_append(der, (cc_bytes){encoded, (size_t)len}, &ignored);
    OPENSSL_free(encoded);
    return ok;
}

bool cc_signature_valid(cc_appraisal *appraisal, cc_signature_scheme scheme, EVP_PKEY *key,
                        cc_bytes message, cc_bytes signature) {
    if (key == NULL || !EVP_PKEY_is_a(key, schemes[scheme].key_type)) {
        return false;
    }
    CC_AUTO(cc_buffer) der = {0};
    int bits = schemes[scheme].curve_bits;
    if (bits != 0) {
        if (EVP_PKEY_get_bits(key) != bits || signature.len != 2 * (size_t)bits / 8 ||
            !encode_ecdsa(signature, &der)) {
            return false;
        }
        signature = cc_buffer_bytes(&der);
    }
    return holds(appraisal, (check){key, .digest = schemes[scheme].digest(), message, signature});
}

static bool is_known(cc_appraisal *appraisal, const cc_fingerprint *fact) {
    CC_AUTO(cc_cache_entry) *entry = cc_cache_get(appraisal->cache, fact);
    return entry != NULL;
}

static bool remember(cc_appraisal *appraisal, const cc_fingerprint *fact) {
    CC_AUTO(cc_cache_entry) *entry = NULL;
    cc_error ignored;
    return cc_cache_put(appraisal->cache, fact, NULL, NULL, 0, &entry, &ignored);
}

static bool object_signed_by(cc_appraisal *appraisal, const cc_fingerprint *object,
                             const cc_cert *issuer, check c) {
    cc_bytes parts[] = {CC_BYTES_OF(*object), CC_BYTES_OF(issuer->fingerprint)};
    cc_fingerprint fact;
    cc_error ignored;
    return cc_fingerprint_make("signed object", parts, CC_COUNT(parts), &fact, &ignored) &&
           (is_known(appraisal, &fact) || (holds(appraisal, c) && remember(appraisal, &fact)));
}

bool cc_cert_signed_by(cc_appraisal *appraisal, const cc_cert *cert, const cc_cert *issuer) {
    return object_signed_by(appraisal, &cert->fingerprint, issuer,
                            (check){issuer->key, .cert = cert->x509});
}

bool cc_crl_signed_by(cc_appraisal *appraisal, const cc_crl *crl, const cc_cert *issuer) {
    return object_signed_by(appraisal, &crl->fingerprint, issuer,
                            (check){issuer->key, .crl = crl->x509});
}

bool cc_signature_log_new(cc_signature_log **out, cc_error *err) {
    *out = calloc(1, sizeof **out);
    return *out != NULL || CC_FAIL_MEMORY(err);
}

void cc_signature_log_free(cc_signature_log *log) {
    for (size_t i = 0; log != NULL && i < LOG_MAX; i++) {
        EVP_PKEY_free(log->checks[i].key);
        X509_free(log->checks[i].cert);
        X509_CRL_free(log->checks[i].crl);
        cc_buffer_drop(&log->copies[i]);
    }
    free(log);
}

size_t cc_signature_log_count(const cc_signature_log *log) {
    return log->count;
}

bool cc_signature_log_replay(const cc_signature_log *log, cc_error *err) {
    bool ok = !log->incomplete;
    for (size_t i = 0; ok && i < log->count; i++) {
        ok = run(&log->checks[i]);
    }
    return ok || CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot repeat the signature checks");
}
