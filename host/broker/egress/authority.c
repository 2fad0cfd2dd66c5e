#include "host/broker/egress/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "common/text.h"
#include "host/broker/policy/address.h"

#define CURVE "P-256"
#define PURPOSE "egress CA %s"
#define DAY_S (24L * 60 * 60)
#define CA_DAYS 3650
#define SERVER_DAYS 7
#define SERIAL_BITS 127

CC_DEFINE_DROP(X509_EXTENSION, X509_EXTENSION_free)

typedef struct {
    int id;
    const char *value; /* In OpenSSL's configuration syntax. */
} extension;

static bool add_extensions(X509 *certificate, X509 *issuer, const extension *list, size_t count) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509V3_set_ctx_nodb(&context);
    for (size_t i = 0; i < count; i++) {
        CC_AUTO(X509_EXTENSION) *made =
            X509V3_EXT_conf_nid(NULL, &context, list[i].id, list[i].value);
        if (made == NULL || X509_add_ext(certificate, made, -1) != 1) {
            return false;
        }
    }
    return true;
}

/* Valid since yesterday, because a guest's clock may be behind. */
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

static bool sign(X509 *certificate, const cc_authority *authority) {
    return X509_set_issuer_name(certificate, X509_get_subject_name(authority->certificate)) == 1 &&
           X509_sign(certificate, authority->key, EVP_sha256()) > 0;
}

static bool generate(cc_authority *authority, cc_error *err) {
    static const extension extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                           {NID_key_usage, "critical,keyCertSign"},
                                           {NID_subject_key_identifier, "hash"}};
    uint8_t unique[8];
    char hex[CC_HEX_SIZE(sizeof unique)];
    CC_AUTO(cc_buffer) name = {0};
    if (!cc_random(unique, sizeof unique, err) ||
        !cc_buffer_printf(&name, err, "cc-sandbox CA %s",
                          cc_hex_encode(CC_BYTES_OF(unique), hex))) {
        return false;
    }
    authority->key = EVP_EC_gen(CURVE);
    X509 *certificate = authority->certificate =
        authority->key == NULL ? NULL : draft(authority->key, cc_buffer_text(&name), CA_DAYS);
    return (certificate != NULL &&
            add_extensions(certificate, certificate, extensions, CC_COUNT(extensions)) &&
            sign(certificate, authority)) ||
           CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot make a CA");
}

static cc_bytes contents(BIO *memory) {
    char *data = NULL;
    long len = BIO_get_mem_data(memory, &data);
    return (cc_bytes){(const uint8_t *)data, (size_t)len};
}

static bool store(const cc_authority *authority, const cc_state *state, const char *sandbox,
                  cc_error *err) {
    CC_AUTO(BIO) *key = BIO_new(BIO_s_secmem());
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_buffer) sealed = {0};
    if (key == NULL || i2d_PrivateKey_bio(key, authority->key) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot encode a CA's key");
    }
    /* No need to wait for the disk: the sandbox's record is written after this. */
    CC_AUTO(cc_transaction) transaction = {0};
    return cc_buffer_printf(&purpose, err, PURPOSE, sandbox) &&
           cc_vault_seal(state->vault, cc_buffer_text(&purpose), contents(key), &sealed, err) &&
           cc_transaction_begin(&transaction, state->database, CC_COMMIT_LAZY, err) &&
           cc_database_run(
               state->database,
               "INSERT INTO egress_authorities (sandbox, certificate, sealed) VALUES ($1, $2, $3)",
               json_pack("[sss]", sandbox, cc_buffer_text(&authority->pem),
                         cc_buffer_text(&sealed)),
               NULL, err) &&
           cc_transaction_commit(&transaction, err);
}

static bool create(cc_authority *authority, const cc_state *state, const char *sandbox,
                   cc_error *err) {
    CC_AUTO(BIO) *pem = BIO_new(BIO_s_mem());
    if (!generate(authority, err)) {
        return false;
    }
    if (pem == NULL || PEM_write_bio_X509(pem, authority->certificate) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot encode a CA");
    }
    return cc_buffer_append(&authority->pem, contents(pem), err) &&
           store(authority, state, sandbox, err);
}

/* Leaves it empty if the sandbox has none. */
static bool load(cc_authority *authority, const cc_state *state, const char *sandbox,
                 cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_secret) *key = NULL;
    if (!cc_database_get(state->database,
                         "SELECT certificate, sealed FROM egress_authorities WHERE sandbox = $1",
                         json_pack("[s]", sandbox), &row, err)) {
        return false;
    }
    if (row == NULL) {
        return true;
    }
    const char *pem = cc_json_text(row, "certificate");
    if (!cc_buffer_printf(&purpose, err, PURPOSE, sandbox) ||
        !cc_vault_unseal(state->vault, cc_buffer_text(&purpose), cc_json_text(row, "sealed"), &key,
                         err) ||
        !cc_buffer_append(&authority->pem, cc_bytes_of_text(pem), err)) {
        return false;
    }
    cc_bytes der = cc_secret_bytes(key);
    CC_AUTO(BIO) *text = BIO_new_mem_buf(pem, -1);
    authority->key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &der.data, (long)der.len);
    authority->certificate = text == NULL ? NULL : PEM_read_bio_X509(text, NULL, NULL, NULL);
    return (authority->key != NULL && authority->certificate != NULL &&
            X509_check_private_key(authority->certificate, authority->key) == 1) ||
           CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "the sandbox's stored CA is damaged");
}

bool cc_authority_inherit(const cc_state *state, const char *source, const char *child,
                          cc_error *err) {
    CC_AUTO(cc_authority) authority = {0};
    return load(&authority, state, source, err) &&
           (authority.key == NULL || store(&authority, state, child, err));
}

bool cc_authority_open(cc_authority *authority, const cc_state *state, const char *sandbox,
                       cc_error *err) {
    if (!load(authority, state, sandbox, err) ||
        (authority->key == NULL && !create(authority, state, sandbox, err))) {
        return false;
    }
    authority->server_key = EVP_EC_gen(CURVE);
    return authority->server_key != NULL ||
           CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot make a server key");
}

void cc_authority_drop(cc_authority *authority) {
    EVP_PKEY_free(CC_MOVE(authority->key));
    EVP_PKEY_free(CC_MOVE(authority->server_key));
    X509_free(CC_MOVE(authority->certificate));
    cc_buffer_drop(&authority->pem);
}

bool cc_authority_certify(const cc_authority *authority, const char *host, SSL *tls,
                          cc_error *err) {
    cc_address address;
    CC_AUTO(cc_buffer) name = {0};
    if (!cc_buffer_printf(&name, err, "%s:%s", cc_address_parse(host, &address) ? "IP" : "DNS",
                          host)) {
        return false;
    }
    const extension extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                    {NID_key_usage, "critical,digitalSignature"},
                                    {NID_ext_key_usage, "serverAuth"},
                                    {NID_authority_key_identifier, "keyid"},
                                    {NID_subject_alt_name, cc_buffer_text(&name)}};
    CC_AUTO(X509) *certificate = draft(authority->server_key, "cc-sandbox egress", SERVER_DAYS);
    return (certificate != NULL &&
            add_extensions(certificate, authority->certificate, extensions, CC_COUNT(extensions)) &&
            sign(certificate, authority) &&
            SSL_use_cert_and_key(tls, certificate, authority->server_key, NULL, 1) == 1) ||
           CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot issue a certificate");
}

bool cc_authority_forget(const cc_state *state, const char *sandbox, cc_error *err) {
    return cc_database_run(state->database, "DELETE FROM egress_authorities WHERE sandbox = $1",
                           json_pack("[s]", sandbox), NULL, err);
}
