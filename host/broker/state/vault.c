/* Sealed text is base64 of a format byte, a nonce, the ciphertext and the tag.
 * Format 1 has the purpose as additional data. Format 2 has the format byte there, and encrypts the
 * purpose's SHA-256 before the value, so that a rotation need not know any purpose. */
#include "host/broker/state/vault.h"

#include <openssl/sha.h>
#include <string.h>

#include "common/base64.h"
#include "common/openssl.h"

#define FORMAT 2
#define NONCE_SIZE 12
#define TAG_SIZE 16
#define CHANGED "it was changed, or master.key is not the key that sealed it"

struct cc_vault {
    cc_secret *key;
};

bool cc_vault_new(cc_bytes key, cc_vault **out, cc_error *err) {
    CC_AUTO(cc_vault) *vault = calloc(1, sizeof *vault);
    if (vault == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_secret_new(CC_VAULT_KEY_SIZE, &vault->key, err) ||
        !cc_read_copy(&key, "the key", CC_VAULT_KEY_SIZE, cc_secret_data(vault->key), err) ||
        !cc_read_end(key, "the key", err)) {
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
static bool apply_cipher(const cc_vault *vault, bool encrypt, const uint8_t *nonce, cc_bytes extra,
                         cc_bytes in, uint8_t *out, uint8_t *tag) {
    CC_AUTO(EVP_CIPHER_CTX) *cipher = EVP_CIPHER_CTX_new();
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

static bool seal_bytes(const cc_vault *vault, cc_bytes plain, cc_buffer *sealed, cc_error *err) {
    CC_AUTO(cc_buffer) raw = {0};
    if (!cc_buffer_append_le(&raw, 1, FORMAT, err) ||
        !cc_buffer_append_zeros(&raw, NONCE_SIZE + plain.len + TAG_SIZE, err) ||
        !cc_random(raw.data + 1, NONCE_SIZE, err)) {
        return false;
    }
    uint8_t *body = raw.data + 1 + NONCE_SIZE;
    return apply_cipher(vault, true, raw.data + 1, (cc_bytes){raw.data, 1}, plain, body,
                        body + plain.len)
               ? cc_base64_encode(cc_buffer_bytes(&raw), sealed, err)
               : CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot seal a value");
}

/* With `format1_purpose` NULL, it takes only format 2. `plain` is empty to begin with. */
static bool open_bytes(const cc_vault *vault, const char *format1_purpose, const char *sealed,
                       cc_buffer *plain, cc_error *err) {
    CC_AUTO(cc_buffer) raw = {0};
    if (!cc_base64_decode(cc_bytes_of_text(sealed), "the sealed value", &raw, err)) {
        return false;
    }
    cc_bytes in = cc_buffer_bytes(&raw);
    uint8_t format = 0;
    cc_bytes nonce;
    cc_bytes body;
    uint8_t tag[TAG_SIZE];
    if (!cc_read_u8(&in, "format", &format, err) ||
        !cc_read_bytes(&in, "nonce", NONCE_SIZE, &nonce, err) ||
        !cc_read_bytes(&in, "ciphertext", in.len < TAG_SIZE ? 0 : in.len - TAG_SIZE, &body, err) ||
        !cc_read_copy(&in, "tag", sizeof tag, tag, err) ||
        !cc_buffer_reserve(plain, body.len + 1, err)) {
        return false;
    }
    cc_buffer_set_len(plain, body.len);
    cc_bytes extra =
        format1_purpose == NULL ? CC_BYTES_OF(format) : cc_bytes_of_text(format1_purpose);
    return (format == (format1_purpose == NULL ? FORMAT : 1) &&
            apply_cipher(vault, false, nonce.data, extra, body, plain->data, tag)) ||
           CC_FAIL_OPENSSL(err, CC_ERR_UNTRUSTED, CHANGED);
}

/* In base64, a first byte of 1 starts with A and one of Q to Z or a to f. */
bool cc_vault_is_format1(const char *sealed) {
    return sealed[0] == 'A' && sealed[1] != '\0' && strchr("QRSTUVWXYZabcdef", sealed[1]) != NULL;
}

static bool unseal(const cc_vault *vault, const char *purpose, const char *sealed, cc_buffer *value,
                   cc_error *err) {
    if (cc_vault_is_format1(sealed)) {
        return open_bytes(vault, purpose, sealed, value, err);
    }
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!open_bytes(vault, NULL, sealed, value, err) ||
        !cc_digest(EVP_sha256(), cc_bytes_of_text(purpose), digest, err)) {
        return false;
    }
    if (!cc_bytes_start_with(cc_buffer_bytes(value), CC_BYTES_OF(digest))) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, CHANGED);
    }
    cc_buffer_consume(value, sizeof digest);
    return true;
}

bool cc_vault_seal(const cc_vault *vault, const char *purpose, cc_bytes value, cc_buffer *sealed,
                   cc_error *err) {
    CC_AUTO(cc_buffer) plain = {0};
    return cc_buffer_append_zeros(&plain, SHA256_DIGEST_LENGTH, err) &&
           cc_digest(EVP_sha256(), cc_bytes_of_text(purpose), plain.data, err) &&
           cc_buffer_append(&plain, value, err) &&
           seal_bytes(vault, cc_buffer_bytes(&plain), sealed, err);
}

bool cc_vault_unseal(const cc_vault *vault, const char *purpose, const char *sealed,
                     cc_secret **out, cc_error *err) {
    CC_AUTO(cc_buffer) value = {0};
    if (!unseal(vault, purpose, sealed, &value, err) || !cc_secret_new(value.len, out, err)) {
        return false;
    }
    memcpy(cc_secret_data(*out), value.data, value.len);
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
    CC_AUTO(cc_buffer) text = {0};
    return unseal(vault, purpose, sealed, &text, err) &&
           cc_json_parse(cc_buffer_bytes(&text), "a sealed value", out, err);
}

bool cc_vault_reseal(const cc_vault *from, const cc_vault *to, const char *sealed, cc_buffer *out,
                     cc_error *err) {
    CC_AUTO(cc_buffer) plain = {0};
    return open_bytes(from, NULL, sealed, &plain, err) &&
           seal_bytes(to, cc_buffer_bytes(&plain), out, err);
}
