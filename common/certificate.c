#include "common/certificate.h"

#include <openssl/x509v3.h>

#include "common/text.h"

#define DAY_S (24L * 60 * 60)
#define SERIAL_BITS 127

CC_DEFINE_DROP(X509_EXTENSION, X509_EXTENSION_free)

typedef struct {
    int id;            /* 0 ends a list. */
    const char *value; /* In OpenSSL's configuration syntax. */
} extension;

bool cc_certificate_key(EVP_PKEY **out, cc_error *err) {
    *out = EVP_EC_gen("P-256");
    return *out != NULL || CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot generate a key");
}

static X509 *draft(EVP_PKEY *key, const char *name, long days) {
    CC_AUTO(X509) *certificate = X509_new();
    CC_AUTO(BIGNUM) *serial = BN_new();
    bool made = certificate != NULL && serial != NULL &&
                X509_set_version(certificate, X509_VERSION_3) == 1 &&
                BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
                BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) != NULL &&
                X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) != NULL &&
                X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY_S) != NULL &&
                X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                           (const uint8_t *)name, -1, -1, 0) == 1 &&
                X509_set_pubkey(certificate, key) == 1;
    return made ? CC_MOVE(certificate) : NULL;
}

static bool sign(X509 *certificate, const extension *list, X509 *issuer, EVP_PKEY *issuer_key) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509V3_set_ctx_nodb(&context);
    for (const extension *next = list; next->id != 0; next++) {
        CC_AUTO(X509_EXTENSION) *made = X509V3_EXT_conf_nid(NULL, &context, next->id, next->value);
        if (made == NULL || X509_add_ext(certificate, made, -1) != 1) {
            return false;
        }
    }
    return X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) == 1 &&
           X509_sign(certificate, issuer_key, EVP_sha256()) > 0;
}

bool cc_certificate_authority(EVP_PKEY *key, const char *title, long days, X509 **out,
                              cc_error *err) {
    static const extension extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                           {NID_key_usage, "critical,keyCertSign"},
                                           {NID_subject_key_identifier, "hash"},
                                           {0}};
    uint8_t unique[8];
    char hex[CC_HEX_SIZE(sizeof unique)];
    CC_AUTO(cc_buffer) name = {0};
    if (!cc_random(unique, sizeof unique, err) ||
        !cc_buffer_printf(&name, err, "%s %s", title, cc_hex_encode(CC_BYTES_OF(unique), hex))) {
        return false;
    }
    CC_AUTO(X509) *certificate = draft(key, cc_buffer_text(&name), days);
    if (certificate == NULL || !sign(certificate, extensions, certificate, key)) {
        return CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot make a CA");
    }
    *out = CC_MOVE(certificate);
    return true;
}

bool cc_certificate_issue(X509 *authority, EVP_PKEY *authority_key, EVP_PKEY *key,
                          const char *names, long days, X509 **out, cc_error *err) {
    const extension extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                    {NID_key_usage, "critical,digitalSignature"},
                                    {NID_ext_key_usage, "serverAuth"},
                                    {NID_authority_key_identifier, "keyid"},
                                    {NID_subject_alt_name, names},
                                    {0}};
    CC_AUTO(X509) *certificate = draft(key, "cc-sandbox server", days);
    if (certificate == NULL || !sign(certificate, extensions, authority, authority_key)) {
        return CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot issue a certificate");
    }
    *out = CC_MOVE(certificate);
    return true;
}
