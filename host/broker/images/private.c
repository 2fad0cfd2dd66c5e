#include "host/broker/images/private.h"

#include "common/io.h"

/* As dm-crypt names it. AES-256 takes two keys in this mode. */
#define CIPHER "aes-xts-plain64"
#define KEY_SIZE 64

bool cc_image_cipher_begin(cc_image_cipher *cipher, cc_error *err) {
    if (!cc_secret_new(KEY_SIZE, &cipher->key, err) ||
        !cc_random(cc_secret_data(cipher->key), KEY_SIZE, err)) {
        return false;
    }
    cipher->context = EVP_CIPHER_CTX_new();
    return (cipher->context != NULL &&
            EVP_EncryptInit_ex(cipher->context, EVP_aes_256_xts(), NULL,
                               cc_secret_data(cipher->key), NULL) == 1) ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot encrypt the image");
}

void cc_image_cipher_drop(cc_image_cipher *cipher) {
    cc_secret_free(CC_MOVE(cipher->key));
    EVP_CIPHER_CTX_free(CC_MOVE(cipher->context));
    cc_buffer_drop(&cipher->pending);
}

/* Linux, Documentation/admin-guide/device-mapper/dm-crypt.rst: with iv_large_sectors, plain64's
 * tweak is the number of the block, little-endian. */
static bool encrypt_in_place(cc_image_cipher *cipher, uint8_t *block, cc_error *err) {
    uint8_t tweak[16] = {0};
    int len = 0;
    cc_store_le(tweak, sizeof cipher->blocks, cipher->blocks++);
    return (EVP_EncryptInit_ex(cipher->context, NULL, NULL, NULL, tweak) == 1 &&
            EVP_EncryptUpdate(cipher->context, block, &len, block, CC_IMAGE_BLOCK_SIZE) == 1 &&
            len == CC_IMAGE_BLOCK_SIZE) ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot encrypt the image");
}

bool cc_image_cipher_write(cc_image_cipher *cipher, int fd, cc_bytes piece, cc_error *err) {
    cc_buffer *pending = &cipher->pending;
    if (!cc_buffer_append(pending, piece, err)) {
        return false;
    }
    size_t whole = pending->len - pending->len % CC_IMAGE_BLOCK_SIZE;
    for (size_t at = 0; at < whole; at += CC_IMAGE_BLOCK_SIZE) {
        if (!encrypt_in_place(cipher, pending->data + at, err)) {
            return false;
        }
    }
    bool written = cc_io_write_all(fd, (cc_bytes){pending->data, whole}, CC_NEVER, err);
    cc_buffer_consume(pending, whole);
    return written;
}

bool cc_image_mark_private(json_t *description, cc_error *err) {
    return json_object_set_new(description, "cipher", json_string(CIPHER)) == 0 ||
           CC_FAIL_MEMORY(err);
}

bool cc_image_is_private(const json_t *description) {
    return json_object_get(description, "cipher") != NULL;
}

/* So that a row that is copied to another tenant opens nothing. */
static bool purpose_of(const char *tenant, const char *id, cc_buffer *out, cc_error *err) {
    return cc_buffer_printf(out, err, "image %s of %s", id, tenant);
}

bool cc_image_keep_key(const cc_state *state, const char *tenant, const char *id,
                       const cc_image_cipher *cipher, cc_error *err) {
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_buffer) sealed = {0};
    return purpose_of(tenant, id, &purpose, err) &&
           cc_vault_seal(state->vault, cc_buffer_text(&purpose), cc_secret_bytes(cipher->key),
                         &sealed, err) &&
           cc_database_run(state->database,
                           "UPDATE images SET sealed = $1 WHERE tenant = $2 AND id = $3",
                           json_pack("[sss]", cc_buffer_text(&sealed), tenant, id), NULL, err);
}

static bool open_key(const cc_state *state, const char *tenant, const char *id, cc_secret **out,
                     cc_error *err) {
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(json_t) *row = NULL;
    return (purpose_of(tenant, id, &purpose, err) &&
            cc_database_get(state->database,
                            "SELECT sealed FROM images WHERE tenant = $1 AND id = $2",
                            json_pack("[ss]", tenant, id), &row, err) &&
            cc_vault_unseal(state->vault, cc_buffer_text(&purpose), cc_json_text(row, "sealed"),
                            out, err)) ||
           CC_FAIL_CONTEXT(err, "cannot open the private image's key; import it again");
}

bool cc_image_root_disk(const cc_state *state, const char *tenant, const cc_image *image,
                        json_t **out, cc_error *err) {
    CC_AUTO(json_t) *disk = json_deep_copy(image->verity);
    CC_AUTO(cc_secret) *key = NULL;
    if (cc_image_is_private(image->description) && !open_key(state, tenant, image->id, &key, err)) {
        return false;
    }
    if (disk == NULL ||
        (key != NULL && json_object_set_new(disk, "key", cc_json_hex(cc_secret_bytes(key))) != 0)) {
        return CC_FAIL_MEMORY(err);
    }
    *out = CC_MOVE(disk);
    return true;
}
