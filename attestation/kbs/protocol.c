#include "attestation/kbs/protocol.h"

#include <jose/jose.h>
#include <jose/openssl.h>
#include <openssl/err.h>
#include <openssl/rsa.h>
#include <openssl/sha.h>
#include <string.h>

#include "common/json_match.h"
#include "common/openssl.h"

#define RSA_ALGORITHM "RSA-OAEP-256"
#define CIPHER "A256GCM"
#define CIPHER_KEY_SIZE 32
#define RSA_BITS_MIN 2048
#define RSA_BITS_MAX 4096
#define MEMBER_MAX 1024

bool cc_kbs_digest(const char *nonce, json_t *key, uint8_t out[CC_KBS_DIGEST_SIZE], cc_error *err) {
    CC_AUTO(json_t) *bound = NULL;
    CC_AUTO(cc_buffer) text = {0};
    return cc_json_pack(&bound, err, "{s:s, s:s, s:O}", "additional-evidence", "", "nonce", nonce,
                        "tee-pubkey", key) &&
           cc_json_dump(bound, JSON_COMPACT | JSON_SORT_KEYS, &text, err) &&
           cc_digest(EVP_sha384(), cc_buffer_bytes(&text), out, err);
}

static bool has_known_form(json_t *key) {
    const char *type = NULL;
    const char *algorithm = NULL;
    const char *curve = NULL;
    const char *first = NULL;
    const char *second = NULL;
    bool known = json_unpack(key, "{s:s, s:s, s:s, s:s, s:s !}", "kty", &type, "alg", &algorithm,
                             "crv", &curve, "x", &first, "y", &second) == 0
                     ? strcmp(type, "EC") == 0 && strcmp(algorithm, CC_KBS_EC_ALGORITHM) == 0 &&
                           (strcmp(curve, "P-256") == 0 || strcmp(curve, "P-521") == 0)
                     : json_unpack(key, "{s:s, s:s, s:s, s:s !}", "kty", &type, "alg", &algorithm,
                                   "n", &first, "e", &second) == 0 &&
                           strcmp(type, "RSA") == 0 && strcmp(algorithm, RSA_ALGORITHM) == 0;
    return known && strlen(first) <= MEMBER_MAX && strlen(second) <= MEMBER_MAX;
}

/* libjose checks that a point is on its curve. */
bool cc_kbs_key_check(json_t *key, cc_error *err) {
    CC_AUTO(EVP_PKEY) *parsed =
        has_known_form(key) ? jose_openssl_jwk_to_EVP_PKEY(NULL, key) : NULL;
    ERR_clear_error();
    int bits = parsed == NULL ? 0 : EVP_PKEY_get_bits(parsed);
    return (parsed != NULL &&
            (!EVP_PKEY_is_a(parsed, "RSA") || (bits >= RSA_BITS_MIN && bits <= RSA_BITS_MAX))) ||
           CC_FAIL(err, CC_ERR_MALFORMED,
                   "tee-pubkey must be a public JWK: P-256 or P-521 for " CC_KBS_EC_ALGORITHM
                   ", or RSA of %d to %d bits for " RSA_ALGORITHM,
                   RSA_BITS_MIN, RSA_BITS_MAX);
}

bool cc_kbs_key_thumbprint(const json_t *key, char out[CC_KBS_THUMBPRINT_SIZE], cc_error *err) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    memset(out, 0, CC_KBS_THUMBPRINT_SIZE);
    return (jose_jwk_thp_buf(NULL, key, "S256", digest, sizeof digest) == sizeof digest &&
            jose_b64_enc_buf(digest, sizeof digest, out, CC_KBS_THUMBPRINT_SIZE - 1) ==
                CC_KBS_THUMBPRINT_SIZE - 1) ||
           CC_FAIL(err, CC_ERR_MALFORMED, "the key has no thumbprint");
}

/* libjose leaves the ephemeral key in the unprotected header, and clients look in the other. */
static bool protect_header(json_t *jwe) {
    json_t *header = json_object_get(jwe, "header");
    return header == NULL || (json_object_update(json_object_get(jwe, "protected"), header) == 0 &&
                              json_object_del(jwe, "header") == 0);
}

/* Built against OpenSSL 3, libjose 11 lacks RSA-OAEP-256. */
static bool wrap_with_rsa(json_t *jwe, const json_t *key, json_t *content_key, cc_error *err) {
    CC_AUTO(EVP_PKEY) *public = jose_openssl_jwk_to_EVP_PKEY(NULL, key);
    CC_AUTO(EVP_PKEY_CTX) *context = public == NULL ? NULL : EVP_PKEY_CTX_new(public, NULL);
    CC_AUTO(cc_buffer) secret = {0};
    uint8_t wrapped[RSA_BITS_MAX / 8];
    size_t len = sizeof wrapped;
    return cc_buffer_append_zeros(&secret, CIPHER_KEY_SIZE, err) &&
           cc_random(secret.data, secret.len, err) && context != NULL &&
           EVP_PKEY_encrypt_init(context) == 1 &&
           EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING) == 1 &&
           EVP_PKEY_CTX_set_rsa_oaep_md(context, EVP_sha256()) == 1 &&
           EVP_PKEY_CTX_set_rsa_mgf1_md(context, EVP_sha256()) == 1 &&
           EVP_PKEY_encrypt(context, wrapped, &len, secret.data, secret.len) == 1 &&
           json_object_set_new(jwe, "encrypted_key", jose_b64_enc(wrapped, len)) == 0 &&
           json_object_update_new(content_key, json_pack("{s:s, s:o}", "kty", "oct", "k",
                                                         jose_b64_enc(secret.data, secret.len))) ==
               0;
}

bool cc_kbs_encrypt(const json_t *key, cc_bytes value, json_t **jwe, cc_error *err) {
    CC_AUTO(json_t) *made = NULL;
    CC_AUTO(json_t) *content_key = json_object();
    if (!cc_json_pack(&made, err, "{s:{s:s, s:s}}", "protected", "alg", cc_json_text(key, "alg"),
                      "enc", CIPHER)) {
        return false;
    }
    bool wrapped =
        cc_json_is(json_object_get(key, "alg"), RSA_ALGORITHM)
            ? wrap_with_rsa(made, key, content_key, err)
            : jose_jwe_enc_jwk(NULL, made, NULL, key, content_key) && protect_header(made);
    if (!wrapped || !jose_jwe_enc_cek(NULL, made, content_key, value.data, value.len)) {
        return CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "cannot encrypt to tee-pubkey");
    }
    *jwe = CC_MOVE(made);
    return true;
}

bool cc_kbs_decrypt(const json_t *key, json_t *jwe, cc_buffer *value, cc_error *err) {
    const char *ignored = NULL;
    json_t *protected = NULL;
    if (!cc_json_unpack(jwe, "the encrypted secret", err, "{s:o, s:s, s:s, s:s, s:s !}",
                        "protected", &protected, "encrypted_key", &ignored, "iv", &ignored,
                        "ciphertext", &ignored, "tag", &ignored)) {
        return false;
    }
    CC_AUTO(json_t) *header = jose_b64_dec_load(protected);
    if (!cc_json_is(json_object_get(header, "alg"), cc_json_text(key, "alg")) ||
        !cc_json_is(json_object_get(header, "enc"), CIPHER) ||
        json_object_get(header, "zip") != NULL) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "the secret is not encrypted as the key asks");
    }
    size_t len = 0;
    uint8_t *plain = jose_jwe_dec(NULL, jwe, NULL, key, &len);
    if (plain == NULL) {
        return CC_FAIL_OPENSSL(err, CC_ERR_UNTRUSTED, "the secret does not open with this key");
    }
    bool copied = cc_buffer_append(value, (cc_bytes){plain, len}, err);
    explicit_bzero(plain, len);
    free(plain);
    return copied;
}
