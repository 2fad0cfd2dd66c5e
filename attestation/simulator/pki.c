#include "attestation/simulator/pki.h"

#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <openssl/x509v3.h>

#include "attestation/core/x509.h"

CC_DEFINE_DROP(ASN1_OBJECT, ASN1_OBJECT_free)
CC_DEFINE_DROP(ASN1_STRING, ASN1_STRING_free)
CC_DEFINE_DROP(X509_EXTENSION, X509_EXTENSION_free)
CC_DEFINE_DROP(X509_REVOKED, X509_REVOKED_free)

void cc_sim_identity_drop(cc_sim_identity *identity) {
    EVP_PKEY_free(identity->key);
    X509_free(identity->cert);
    *identity = (cc_sim_identity){0};
}

/* Four primes take a tenth of the time of two, and the public key looks the same. */
static EVP_PKEY *rsa_key_new(void) {
    CC_AUTO(EVP_PKEY_CTX) *context = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
    EVP_PKEY *key = NULL;
    return context != NULL && EVP_PKEY_keygen_init(context) == 1 &&
                   EVP_PKEY_CTX_set_rsa_keygen_bits(context, 4096) == 1 &&
                   EVP_PKEY_CTX_set_rsa_keygen_primes(context, 4) == 1 &&
                   EVP_PKEY_generate(context, &key) == 1
               ? key
               : NULL;
}

bool cc_sim_key_new(cc_sim_key_type type, EVP_PKEY **out, cc_error *err) {
    *out = type == CC_SIM_RSA4096
               ? rsa_key_new()
               : EVP_PKEY_Q_keygen(NULL, NULL, "EC", type == CC_SIM_P256 ? "P-256" : "P-384");
    return *out != NULL || CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot make a key");
}

/* A context that signs as the key's vendor does, or NULL. */
static EVP_MD_CTX *signer_new(EVP_PKEY *key) {
    CC_AUTO(EVP_MD_CTX) *signer = EVP_MD_CTX_new();
    EVP_PKEY_CTX *options = NULL;
    const EVP_MD *digest = EVP_PKEY_get_bits(key) == 256 ? EVP_sha256() : EVP_sha384();
    bool ok = signer != NULL && EVP_DigestSignInit(signer, &options, digest, NULL, key) == 1;
    if (ok && EVP_PKEY_is_a(key, "RSA")) {
        ok = EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING) == 1 &&
             EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_DIGEST) == 1;
    }
    return ok ? CC_MOVE(signer) : NULL;
}

static bool add_name_part(X509_NAME *name, int nid, const char *text) {
    return X509_NAME_add_entry_by_NID(name, nid, MBSTRING_UTF8, (const uint8_t *)text, -1, -1, 0);
}

static bool add_standard_extension(X509 *cert, int nid, const char *value) {
    CC_AUTO(X509_EXTENSION) *extension = X509V3_EXT_conf_nid(NULL, NULL, nid, value);
    return extension != NULL && X509_add_ext(cert, extension, -1) == 1;
}

static bool add_extension(X509 *cert, const cc_sim_extension *spec) {
    CC_AUTO(ASN1_OBJECT) *oid = OBJ_txt2obj(spec->oid, 1);
    CC_AUTO(ASN1_STRING) *value = ASN1_OCTET_STRING_new();
    if (oid == NULL || value == NULL ||
        ASN1_OCTET_STRING_set(value, spec->value.data, (int)spec->value.len) != 1) {
        return false;
    }
    CC_AUTO(X509_EXTENSION) *extension =
        X509_EXTENSION_create_by_OBJ(NULL, oid, spec->critical, value);
    return extension != NULL && X509_add_ext(cert, extension, -1) == 1;
}

static bool add_extensions(X509 *cert, const cc_sim_cert_spec *spec) {
    char constraints[48] = "critical,CA:TRUE";
    if (spec->path_length >= 0) {
        (void)snprintf(constraints, sizeof constraints, "critical,CA:TRUE,pathlen:%d",
                       spec->path_length);
    }
    bool ok =
        !spec->ca || (add_standard_extension(cert, NID_basic_constraints, constraints) &&
                      add_standard_extension(cert, NID_key_usage, "critical,keyCertSign,cRLSign"));
    for (size_t i = 0; ok && i < spec->extension_count; i++) {
        ok = add_extension(cert, &spec->extensions[i]);
    }
    return ok;
}

static time_t or_default(time_t time, time_t fallback) {
    return time != 0 ? time : fallback;
}

bool cc_sim_cert_issue(const cc_sim_identity *issuer, const cc_sim_cert_spec *spec, EVP_PKEY *key,
                       X509 **out, cc_error *err) {
    CC_AUTO(X509) *cert = X509_new();
    CC_AUTO(EVP_MD_CTX) *signer = signer_new(issuer != NULL ? issuer->key : key);
    if (cert == NULL || signer == NULL || X509_set_version(cert, X509_VERSION_3) != 1 ||
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(cert), spec->serial) != 1 ||
        !add_name_part(X509_get_subject_name(cert), NID_organizationName, CC_DEVELOPMENT_MARKER) ||
        !add_name_part(X509_get_subject_name(cert), NID_commonName, spec->common_name) ||
        X509_set_issuer_name(cert, X509_get_subject_name(issuer ? issuer->cert : cert)) != 1 ||
        !ASN1_TIME_set(X509_getm_notBefore(cert),
                       or_default(spec->not_before, CC_SIM_NOT_BEFORE)) ||
        !ASN1_TIME_set(X509_getm_notAfter(cert), or_default(spec->not_after, CC_SIM_NOT_AFTER)) ||
        X509_set_pubkey(cert, key) != 1 || !add_extensions(cert, spec) ||
        X509_sign_ctx(cert, signer) <= 0) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot issue a certificate");
    }
    *out = CC_MOVE(cert);
    return true;
}

bool cc_sim_identity_new(const cc_sim_identity *issuer, const cc_sim_cert_spec *spec,
                         cc_sim_key_type type, cc_sim_identity *out, cc_error *err) {
    CC_AUTO(EVP_PKEY) *key = NULL;
    X509 *cert = NULL;
    if (!cc_sim_key_new(type, &key, err) || !cc_sim_cert_issue(issuer, spec, key, &cert, err)) {
        return false;
    }
    *out = (cc_sim_identity){CC_MOVE(key), cert};
    return true;
}

static bool append_der(const void *object, const ASN1_ITEM *type, cc_buffer *out, cc_error *err) {
    uint8_t *der = NULL;
    int len = ASN1_item_i2d(object, &der, type);
    bool ok = len > 0 ? cc_buffer_append(out, (cc_bytes){der, (size_t)len}, err)
                      : CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot write DER");
    OPENSSL_free(der);
    return ok;
}

static bool add_revoked(X509_CRL *crl, const X509 *cert, ASN1_TIME *date) {
    CC_AUTO(X509_REVOKED) *entry = X509_REVOKED_new();
    CC_AUTO(ASN1_STRING) *serial = ASN1_INTEGER_dup(X509_get0_serialNumber(cert));
    return entry != NULL && serial != NULL && X509_REVOKED_set_serialNumber(entry, serial) == 1 &&
           X509_REVOKED_set_revocationDate(entry, date) == 1 &&
           X509_CRL_add0_revoked(crl, CC_MOVE(entry)) == 1;
}

bool cc_sim_crl_issue(const cc_sim_identity *issuer, const cc_sim_crl_spec *spec, cc_buffer *out,
                      cc_error *err) {
    CC_AUTO(X509_CRL) *crl = X509_CRL_new();
    CC_AUTO(EVP_MD_CTX) *signer = signer_new(issuer->key);
    CC_AUTO(ASN1_STRING) *from =
        ASN1_TIME_set(NULL, or_default(spec->this_update, CC_SIM_NOT_BEFORE));
    CC_AUTO(ASN1_STRING) *until =
        ASN1_TIME_set(NULL, or_default(spec->next_update, CC_SIM_NOT_AFTER));
    if (crl == NULL || signer == NULL || from == NULL || until == NULL ||
        X509_CRL_set_version(crl, X509_CRL_VERSION_2) != 1 ||
        X509_CRL_set_issuer_name(crl, X509_get_subject_name(issuer->cert)) != 1 ||
        X509_CRL_set1_lastUpdate(crl, from) != 1 || X509_CRL_set1_nextUpdate(crl, until) != 1 ||
        (spec->revoked != NULL && !add_revoked(crl, spec->revoked, from)) ||
        X509_CRL_sign_ctx(crl, signer) <= 0) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot issue a CRL");
    }
    return append_der(crl, ASN1_ITEM_rptr(X509_CRL), out, err);
}

bool cc_sim_sign(EVP_PKEY *key, cc_bytes message, cc_buffer *out, cc_error *err) {
    CC_AUTO(EVP_MD_CTX) *signer = signer_new(key);
    uint8_t der[128];
    size_t len = sizeof der;
    if (signer == NULL || EVP_DigestSign(signer, der, &len, message.data, message.len) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot sign");
    }
    const uint8_t *start = der;
    CC_AUTO(ECDSA_SIG) *signature = d2i_ECDSA_SIG(NULL, &start, (long)len);
    int half = EVP_PKEY_get_bits(key) / 8;
    uint8_t raw[sizeof der];
    if (signature == NULL || BN_bn2binpad(ECDSA_SIG_get0_r(signature), raw, half) < 0 ||
        BN_bn2binpad(ECDSA_SIG_get0_s(signature), raw + half, half) < 0) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot read an ECDSA signature");
    }
    return cc_buffer_append(out, (cc_bytes){raw, 2 * (size_t)half}, err);
}

bool cc_sim_cert_der(const X509 *cert, cc_buffer *out, cc_error *err) {
    return append_der(cert, ASN1_ITEM_rptr(X509), out, err);
}

bool cc_sim_cert_pem(const X509 *cert, cc_buffer *out, cc_error *err) {
    CC_AUTO(BIO) *memory = BIO_new(BIO_s_mem());
    if (memory == NULL || PEM_write_bio_X509(memory, cert) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot write PEM");
    }
    uint8_t *text = NULL;
    long len = BIO_get_mem_data(memory, &text);
    return cc_buffer_append(out, (cc_bytes){text, (size_t)len}, err);
}
