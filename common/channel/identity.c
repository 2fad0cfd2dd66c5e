#include "common/channel/identity.h"

bool cc_key_generate(EVP_PKEY **out, cc_error *err) {
    *out = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    return *out != NULL || CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot generate a key");
}

bool cc_key_public(const EVP_PKEY *key, cc_public_key *out, cc_error *err) {
    size_t len = sizeof out->bytes;
    return (key != NULL && EVP_PKEY_is_a(key, "ED25519") == 1 &&
            EVP_PKEY_get_raw_public_key(key, out->bytes, &len) == 1) ||
           CC_FAIL_OPENSSL(err, CC_ERR_UNTRUSTED, "expected an Ed25519 key");
}

static bool add_name(X509_NAME *name, const char *text) {
    return X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_ASC, (const uint8_t *)text, -1,
                                      -1, 0) == 1;
}

bool cc_key_certify(EVP_PKEY *subject, const char *subject_name, EVP_PKEY *issuer,
                    const char *issuer_name, X509 **out, cc_error *err) {
    CC_AUTO(X509) *cert = X509_new();
    /* RFC 5280, section 4.1.2.5: this notAfter means "no expiry". */
    if (cert == NULL || ASN1_INTEGER_set(X509_get_serialNumber(cert), 1) != 1 ||
        ASN1_TIME_set_string(X509_getm_notBefore(cert), "700101000000Z") != 1 ||
        ASN1_TIME_set_string(X509_getm_notAfter(cert), "99991231235959Z") != 1 ||
        !add_name(X509_get_subject_name(cert), subject_name) ||
        !add_name(X509_get_issuer_name(cert), issuer_name) || X509_set_pubkey(cert, subject) != 1 ||
        X509_sign(cert, issuer, NULL) <= 0) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot make a certificate");
    }
    *out = CC_MOVE(cert);
    return true;
}
