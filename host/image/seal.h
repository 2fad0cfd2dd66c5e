#ifndef CC_IMAGE_SEAL_H
#define CC_IMAGE_SEAL_H

#include "host/image/description.h"

/* Whether a file of this size is whole blocks. */
CC_MUST_USE bool cc_image_size_check(int64_t size, cc_error *err);

/* Appends a dm-verity tree to a file of whole blocks, makes the file durable and read-only, and
 * describes the result. The file's bytes are hashed, never interpreted. */
CC_MUST_USE bool cc_image_seal(const char *path, json_t *config, json_t **description,
                               cc_error *err);

#endif
