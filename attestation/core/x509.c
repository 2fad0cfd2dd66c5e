#include "attestation/core/x509.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/provider.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

#define CERT_SIZE_MAX 16384
#define CRL_SIZE_MAX ((size_t)1 << 20)
#define RSA_BITS_MIN 2048
#define RSA_BITS_MAX 8192
#define RSA_EXPONENT_BITS_MAX 64

CC_DEFINE_DROP(ASN1_OBJECT, ASN1_OBJECT_free)
CC_DEFINE_DROP(OSSL_PARAM, OSSL_PARAM_free)
CC_DEFINE_DROP(OSSL_PARAM_BLD, OSSL_PARAM_BLD_free)

static const char *const curves[] = {"P-256", "P-384", "P-521"};

/* What spares each certificate the slow parts of OpenSSL 3.0. Made once and never changed. */
typedef struct {
    /* A library context with no algorithms. Parsing a certificate in it skips the search through
     * every key decoder. NULL is slower, but as right. */
    OSSL_LIB_CTX *no_decoders;
    /* Keys with a curve and no point. Copying one is cheaper than setting up its curve. */
    EVP_PKEY *blank_keys[CC_COUNT(curves)];
} constants;

static constants made_constants;

static bool key_from_params(const char *type, int selection, OSSL_PARAM_BLD *builder,
                            EVP_PKEY **out) {
    CC_AUTO(OSSL_PARAM) *params = OSSL_PARAM_BLD_to_param(builder);
    CC_AUTO(EVP_PKEY_CTX) *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    return params != NULL && context != NULL && EVP_PKEY_fromdata_init(context) == 1 &&
           EVP_PKEY_fromdata(context, out, selection, params) == 1;
}

static void make_constants(void) {
    made_constants.no_decoders = OSSL_LIB_CTX_new();
    if (made_constants.no_decoders != NULL) {
        (void)OSSL_PROVIDER_load(made_constants.no_decoders, "null");
    }
    for (size_t i = 0; i < CC_COUNT(curves); i++) {
        CC_AUTO(OSSL_PARAM_BLD) *builder = OSSL_PARAM_BLD_new();
        if (builder != NULL &&
            OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, curves[i], 0)) {
            (void)key_from_params("EC", EVP_PKEY_KEY_PARAMETERS, builder,
                                  &made_constants.blank_keys[i]);
        }
    }
}

static const constants *get_constants(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, make_constants);
    return &made_constants;
}

/* `point` is as SEC 1, section 2.3.3, encodes it. OpenSSL checks that it is on the curve. */
static EVP_PKEY *key_from_encoded_point(const char *curve, cc_bytes point) {
    for (size_t i = 0; curve != NULL && i < CC_COUNT(curves); i++) {
        EVP_PKEY *blank = get_constants()->blank_keys[i];
        /* A single byte would be the point at infinity. */
        if (strcmp(curve, curves[i]) == 0 && blank != NULL && point.len > 1) {
            CC_AUTO(EVP_PKEY) *key = EVP_PKEY_dup(blank);
            return key != NULL && EVP_PKEY_set1_encoded_public_key(key, point.data, point.len) == 1
                       ? CC_MOVE(key)
                       : NULL;
        }
    }
    return NULL;
}

bool cc_key_from_point(const char *curve, cc_bytes xy, EVP_PKEY **out, cc_error *err) {
    CC_AUTO(cc_buffer) point = {0};
    if (!cc_buffer_append_le(&point, 1, POINT_CONVERSION_UNCOMPRESSED, err) ||
        !cc_buffer_append(&point, xy, err)) {
        return false;
    }
    EVP_PKEY *key = key_from_encoded_point(curve, cc_buffer_bytes(&point));
    if (key == NULL) {
        ERR_clear_error();
        return CC_FAIL(err, CC_ERR_MALFORMED, "the public key is not a point on %s", curve);
    }
    *out = key;
    return true;
}

/* A long exponent makes each signature check as slow as signing. */
static bool rsa_is_sound(const EVP_PKEY *key) {
    CC_AUTO(BIGNUM) *e = NULL;
    return EVP_PKEY_get_bits(key) >= RSA_BITS_MIN && EVP_PKEY_get_bits(key) <= RSA_BITS_MAX &&
           EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &e) == 1 && BN_is_odd(e) &&
           !BN_is_one(e) && BN_num_bits(e) <= RSA_EXPONENT_BITS_MAX;
}

bool cc_key_from_rsa(cc_bytes modulus, cc_bytes exponent, EVP_PKEY **out, cc_error *err) {
    if (modulus.len > RSA_BITS_MAX / 8 + 1 || exponent.len > RSA_EXPONENT_BITS_MAX / 8) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the RSA key's modulus or exponent is too long");
    }
    CC_AUTO(BIGNUM) *n = BN_bin2bn(modulus.data, (int)modulus.len, NULL);
    CC_AUTO(BIGNUM) *e = BN_bin2bn(exponent.data, (int)exponent.len, NULL);
    CC_AUTO(OSSL_PARAM_BLD) *builder = OSSL_PARAM_BLD_new();
    CC_AUTO(EVP_PKEY) *key = NULL;
    if (n == NULL || e == NULL || builder == NULL ||
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) != 1 ||
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e) != 1 ||
        !key_from_params("RSA", EVP_PKEY_PUBLIC_KEY, builder, &key)) {
        return CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "cannot read the RSA key");
    }
    if (!rsa_is_sound(key)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "an RSA key needs %d to %d bits (found %d) and an odd exponent above 1",
                       RSA_BITS_MIN, RSA_BITS_MAX, EVP_PKEY_get_bits(key));
    }
    *out = CC_MOVE(key);
    return true;
}

/* RFC 5480, section 2.1.1: only a named curve. */
static const char *curve_of(const X509_ALGOR *algorithm) {
    int type = 0;
    const void *parameter = NULL;
    X509_ALGOR_get0(NULL, &type, &parameter, algorithm);
    return type == V_ASN1_OBJECT ? EC_curve_nid2nist(OBJ_obj2nid(parameter)) : NULL;
}

static EVP_PKEY *subject_key(const X509 *x509) {
    ASN1_OBJECT *type = NULL;
    const uint8_t *bits = NULL;
    int len = 0;
    X509_ALGOR *algorithm = NULL;
    if (X509_PUBKEY_get0_param(&type, &bits, &len, &algorithm, X509_get_X509_PUBKEY(x509)) != 1) {
        return NULL;
    }
    if (OBJ_obj2nid(type) == NID_rsaEncryption) {
        CC_AUTO(EVP_PKEY) *key = d2i_PublicKey(EVP_PKEY_RSA, NULL, &bits, len);
        return key != NULL && rsa_is_sound(key) ? CC_MOVE(key) : NULL;
    }
    return OBJ_obj2nid(type) == NID_X9_62_id_ecPublicKey
               ? key_from_encoded_point(curve_of(algorithm), (cc_bytes){bits, (size_t)len})
               : NULL;
}

static bool read_time(const ASN1_TIME *time, time_t *out) {
    struct tm fields;
    if (time == NULL || ASN1_TIME_to_tm(time, &fields) != 1) {
        return false;
    }
    *out = timegm(&fields);
    return true;
}

static bool keep_der(cc_bytes der, size_t max, const char *what, cc_buffer *copy,
                     cc_fingerprint *fingerprint, cc_error *err) {
    if (der.len > max) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a %s of %zu bytes is over the limit of %zu", what,
                       der.len, max);
    }
    return cc_buffer_append(copy, der, err) &&
           cc_fingerprint_make("der", &der, 1, fingerprint, err);
}

bool cc_cert_parse(cc_bytes der, cc_cert **out, cc_error *err) {
    CC_AUTO(cc_cert) *cert = calloc(1, sizeof *cert);
    if (cert == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!keep_der(der, CERT_SIZE_MAX, "certificate", &cert->der, &cert->fingerprint, err)) {
        return false;
    }
    const uint8_t *end = der.data;
    cert->x509 = (X509 *)ASN1_item_d2i_ex(NULL, &end, (long)der.len, ASN1_ITEM_rptr(X509),
                                          get_constants()->no_decoders, NULL);
    if (cert->x509 == NULL || end != der.data + der.len ||
        !read_time(X509_get0_notBefore(cert->x509), &cert->not_before) ||
        !read_time(X509_get0_notAfter(cert->x509), &cert->not_after)) {
        return CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "a certificate does not parse");
    }
    cert->key = subject_key(cert->x509);
    (void)cc_name_text(X509_get_subject_name(cert->x509), cert->name);
    /* OpenSSL decodes extensions on first use. Do that before threads share the object. */
    (void)X509_get_extension_flags(cert->x509);
    ERR_clear_error();
    *out = CC_MOVE(cert);
    return true;
}

bool cc_crl_parse(cc_bytes der, cc_crl **out, cc_error *err) {
    CC_AUTO(cc_crl) *crl = calloc(1, sizeof *crl);
    if (crl == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!keep_der(der, CRL_SIZE_MAX, "CRL", &crl->der, &crl->fingerprint, err)) {
        return false;
    }
    const uint8_t *end = der.data;
    crl->x509 = d2i_X509_CRL(NULL, &end, (long)der.len);
    /* RFC 5280, section 5.1.2.5: nextUpdate must be there. */
    if (crl->x509 == NULL || end != der.data + der.len ||
        !read_time(X509_CRL_get0_lastUpdate(crl->x509), &crl->this_update) ||
        !read_time(X509_CRL_get0_nextUpdate(crl->x509), &crl->next_update)) {
        return CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "a CRL does not parse");
    }
    /* OpenSSL sorts the entries on the first look-up. Do that before threads share the object. */
    sk_X509_REVOKED_sort(X509_CRL_get_REVOKED(crl->x509));
    *out = CC_MOVE(crl);
    return true;
}

void cc_cert_free(cc_cert *cert) {
    if (cert != NULL) {
        cc_buffer_drop(&cert->der);
        X509_free(cert->x509);
        EVP_PKEY_free(cert->key);
        free(cert);
    }
}

void cc_crl_free(cc_crl *crl) {
    if (crl != NULL) {
        cc_buffer_drop(&crl->der);
        X509_CRL_free(crl->x509);
        free(crl);
    }
}

static cc_bytes string_bytes(const ASN1_STRING *string) {
    return (cc_bytes){ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string)};
}

bool cc_cert_extension(const cc_cert *cert, const char *dotted_oid, cc_bytes *out) {
    CC_AUTO(ASN1_OBJECT) *oid = OBJ_txt2obj(dotted_oid, 1);
    int index = oid == NULL ? -1 : X509_get_ext_by_OBJ(cert->x509, oid, -1);
    if (index < 0 || X509_get_ext_by_OBJ(cert->x509, oid, index) >= 0) {
        return false;
    }
    *out = string_bytes(X509_EXTENSION_get_data(X509_get_ext(cert->x509, index)));
    return true;
}

static cc_bytes name_part(const X509_NAME *name, int nid) {
    int index = X509_NAME_get_index_by_NID(name, nid, -1);
    return index < 0 ? (cc_bytes){0}
                     : string_bytes(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(name, index)));
}

char *cc_name_text(const X509_NAME *name, char out[CC_NAME_SIZE]) {
    cc_bytes text = name_part(name, NID_commonName);
    if (text.len == 0) {
        text = cc_bytes_of_text("(unnamed)");
    }
    size_t len = text.len < CC_NAME_SIZE ? text.len : CC_NAME_SIZE - 1;
    for (size_t i = 0; i < len; i++) {
        out[i] = (char)(text.data[i] == 0 ? '?' : text.data[i]);
    }
    out[len] = '\0';
    cc_text_clean(out);
    return out;
}

bool cc_cert_is_development(const cc_cert *cert) {
    return cc_bytes_equal(name_part(X509_get_issuer_name(cert->x509), NID_organizationName),
                          cc_bytes_of_text(CC_DEVELOPMENT_MARKER));
}

bool cc_cert_is_self_issued(const cc_cert *cert) {
    return X509_NAME_cmp(X509_get_subject_name(cert->x509), X509_get_issuer_name(cert->x509)) == 0;
}
