#include "host/broker/egress/authority.h"

#include <openssl/pem.h>

#include "common/certificate.h"
#include "host/broker/policy/address.h"

#define PURPOSE "egress CA %s"
#define CA_DAYS 3650
#define SERVER_DAYS 7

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
    if (!cc_certificate_key(&authority->key, err) ||
        !cc_certificate_authority(authority->key, "cc-sandbox CA", CA_DAYS, &authority->certificate,
                                  err)) {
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
    return load(authority, state, sandbox, err) &&
           (authority->key != NULL || create(authority, state, sandbox, err)) &&
           cc_certificate_key(&authority->server_key, err);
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
    CC_AUTO(X509) *certificate = NULL;
    return cc_buffer_printf(&name, err, "%s:%s", cc_address_parse(host, &address) ? "IP" : "DNS",
                            host) &&
           cc_certificate_issue(authority->certificate, authority->key, authority->server_key,
                                cc_buffer_text(&name), SERVER_DAYS, &certificate, err) &&
           (SSL_use_cert_and_key(tls, certificate, authority->server_key, NULL, 1) == 1 ||
            CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot use a certificate"));
}

bool cc_authority_forget(const cc_state *state, const char *sandbox, cc_error *err) {
    return cc_database_run(state->database, "DELETE FROM egress_authorities WHERE sandbox = $1",
                           json_pack("[s]", sandbox), NULL, err);
}
