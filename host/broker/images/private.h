/* Private images. Each is encrypted as it arrives, under a key of its own, and its dm-verity tree
 * is over the ciphertext. The key is kept sealed, and goes only into a guest's session. */
#ifndef CC_BROKER_IMAGES_PRIVATE_H
#define CC_BROKER_IMAGES_PRIVATE_H

#include "host/broker/images/images.h"

/* `CC_AUTO(cc_image_cipher) cipher = {0};` also owns a failed one. */
typedef struct {
    cc_secret *key;
    EVP_CIPHER_CTX *context;
    uint64_t blocks;   /* Written so far. */
    cc_buffer pending; /* Less than a block. */
} cc_image_cipher;

/* Draws the key. */
CC_MUST_USE bool cc_image_cipher_begin(cc_image_cipher *cipher, cc_error *err);
void cc_image_cipher_drop(cc_image_cipher *cipher);

/* Writes to `fd` the ciphertext of each block that `piece` completes. */
CC_MUST_USE bool cc_image_cipher_write(cc_image_cipher *cipher, int fd, cc_bytes piece,
                                       cc_error *err);

/* Says in a description that its file is encrypted. That changes its id, so no image that is made
 * of the same ciphertext can pass for it. */
CC_MUST_USE bool cc_image_mark_private(json_t *description, cc_error *err);
bool cc_image_is_private(const json_t *description);

/* In the transaction that has added the image. */
CC_MUST_USE bool cc_image_keep_key(const cc_state *state, const char *tenant, const char *id,
                                   const cc_image_cipher *cipher, cc_error *err);

/* The session's "root" disk (docs/channel.md), with the key if the image is private. */
CC_MUST_USE bool cc_image_root_disk(const cc_state *state, const char *tenant,
                                    const cc_image *image, json_t **out, cc_error *err);

#endif
