#include "host/broker/state/vault.h"

#include <string.h>

#include "common/base64.h"
#include "common/file.h"
#include "common/openssl.h"

/* The key file is this line and the key's bytes. A sealed value is base64 of: a version byte, the
 * nonce, the ciphertext and the tag. */
#define KEY_FILE_HEADER "cc-sandbox master key 1\n"
#define SEALED_VERSION 1
#define KEY_SIZE 32
#define NONCE_SIZE 12
#define TAG_SIZE 16

struct cc_vault {
    cc_secret *key;
};

static bool create_key_file(const char *path, cc_error *err) {
    CC_AUTO(cc_buffer) file = {0};
    return cc_buffer_append(&file, cc_bytes_of_text(KEY_FILE_HEADER), err) &&
           cc_buffer_append_zeros(&file, KEY_SIZE, err) &&
           cc_random(file.data + file.len - KEY_SIZE, KEY_SIZE, err) &&
           cc_file_replace(path, cc_buffer_bytes(&file), 0600, err);
}

static bool read_key_file(const char *path, cc_secret *key, cc_error *err) {
    CC_AUTO(cc_buffer) file = {0};
    if (!cc_file_read(path, 4096, &file, err)) {
        return false;
    }
    cc_bytes in = cc_buffer_bytes(&file);
    cc_bytes header = cc_bytes_of_text(KEY_FILE_HEADER);
    return (cc_bytes_start_with(in, header) && cc_read_skip(&in, "header", header.len, err) &&
            cc_read_copy(&in, "key", KEY_SIZE, cc_secret_data(key), err) && in.len == 0) ||
           CC_FAIL(err, CC_ERR_MALFORMED, "%s is not a master key of format 1", path);
}

bool cc_vault_open(const char *home, bool may_create, cc_vault **out, cc_error *err) {
    cc_path path;
    CC_AUTO(cc_vault) *vault = calloc(1, sizeof *vault);
    if (vault == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_path_format(&path, err, "%s/master.key", home) ||
        !cc_secret_new(KEY_SIZE, &vault->key, err)) {
        return false;
    }
    if (access(path.text, F_OK) != 0 && errno == ENOENT) {
        if (!may_create) {
            return CC_FAIL(err, CC_ERR_NOT_FOUND,
                           "%s is missing, and state.db is sealed with it: restore it", path.text);
        }
        if (!create_key_file(path.text, err)) {
            return false;
        }
    }
    if (!read_key_file(path.text, vault->key, err)) {
        return false;
    }
    *out = CC_MOVE(vault);
    return true;
}

void cc_vault_free(cc_vault *vault) {
    if (vault != NULL) {
        cc_secret_free(vault->key);
        free(vault);
    }
}

/* One pass of AES-GCM. `tag` is written when encrypting, and checked when not. */
static bool apply_cipher(const cc_vault *vault, bool encrypt, const uint8_t *nonce,
                         const char *purpose, cc_bytes in, uint8_t *out, uint8_t *tag) {
    CC_AUTO(EVP_CIPHER_CTX) *cipher = EVP_CIPHER_CTX_new();
    cc_bytes extra = cc_bytes_of_text(purpose);
    int len = 0;
    return cipher != NULL &&
           EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, cc_secret_bytes(vault->key).data,
                             nonce, encrypt) == 1 &&
           EVP_CipherUpdate(cipher, NULL, &len, extra.data, (int)extra.len) == 1 &&
           EVP_CipherUpdate(cipher, out, &len, in.data, (int)in.len) == 1 &&
           (encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) == 1) &&
           EVP_CipherFinal_ex(cipher, out + in.len, &len) == 1 &&
           (!encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag) == 1);
}

bool cc_vault_seal(const cc_vault *vault, const char *purpose, cc_bytes value, cc_buffer *sealed,
                   cc_error *err) {
    CC_AUTO(cc_buffer) raw = {0};
    if (!cc_buffer_append_le(&raw, 1, SEALED_VERSION, err) ||
        !cc_buffer_append_zeros(&raw, NONCE_SIZE + value.len + TAG_SIZE, err) ||
        !cc_random(raw.data + 1, NONCE_SIZE, err)) {
        return false;
    }
    uint8_t *body = raw.data + 1 + NONCE_SIZE;
    return apply_cipher(vault, true, raw.data + 1, purpose, value, body, body + value.len)
               ? cc_base64_encode(cc_buffer_bytes(&raw), sealed, err)
               : CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot seal a value");
}

bool cc_vault_unseal(const cc_vault *vault, const char *purpose, const char *sealed,
                     cc_secret **out, cc_error *err) {
    CC_AUTO(cc_buffer) raw = {0};
    if (!cc_base64_decode(cc_bytes_of_text(sealed), "the sealed value", &raw, err)) {
        return false;
    }
    cc_bytes in = cc_buffer_bytes(&raw);
    uint8_t version = 0;
    cc_bytes nonce;
    cc_bytes body;
    uint8_t tag[TAG_SIZE];
    CC_AUTO(cc_secret) *value = NULL;
    if (!cc_read_u8(&in, "version", &version, err) ||
        !cc_read_bytes(&in, "nonce", NONCE_SIZE, &nonce, err) ||
        !cc_read_bytes(&in, "ciphertext", in.len < TAG_SIZE ? 0 : in.len - TAG_SIZE, &body, err) ||
        !cc_read_copy(&in, "tag", sizeof tag, tag, err) || !cc_secret_new(body.len, &value, err)) {
        return false;
    }
    if (version != SEALED_VERSION ||
        !apply_cipher(vault, false, nonce.data, purpose, body, cc_secret_data(value), tag)) {
        return CC_FAIL_OPENSSL(err, CC_ERR_UNTRUSTED,
                               "it was changed, or master.key is not the key that sealed it");
    }
    *out = CC_MOVE(value);
    return true;
}

bool cc_vault_seal_json(const cc_vault *vault, const char *purpose, const json_t *value,
                        cc_buffer *sealed, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    return cc_json_dump(value, JSON_COMPACT, &text, err) &&
           cc_vault_seal(vault, purpose, cc_buffer_bytes(&text), sealed, err);
}

bool cc_vault_unseal_json(const cc_vault *vault, const char *purpose, const char *sealed,
                          json_t **out, cc_error *err) {
    CC_AUTO(cc_secret) *text = NULL;
    return cc_vault_unseal(vault, purpose, sealed, &text, err) &&
           cc_json_parse(cc_secret_bytes(text), "a sealed value", out, err);
}
