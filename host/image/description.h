/* What is known about an image without reading its file system. Its description is:
 *   {"version": 1, "size": BYTES, "sha256": HEX,
 *    "verity": {"data_blocks": COUNT, "root_hash": HEX, "salt": HEX},
 *    "config": {"env": {NAME: VALUE}, "user": TEXT, "workdir": TEXT}}
 * That of a private image also has "cipher". */
#ifndef CC_IMAGE_DESCRIPTION_H
#define CC_IMAGE_DESCRIPTION_H

#include "common/json.h"

#define CC_IMAGE_FORMAT 1
#define CC_IMAGE_BLOCK_SIZE 4096
#define CC_IMAGE_NAME_SIZE 129
#define CC_IMAGE_ID_SIZE 72 /* "sha256:" and 64 hex digits. */
#define CC_IMAGE_CONFIG_MAX 32768
#define CC_IMAGE_DESCRIPTION_MAX (CC_IMAGE_CONFIG_MAX + 4096)
#define CC_IMAGE_SIZE_MAX ((uint64_t)64 << 30)

#define CC_IMAGE_BASE "base"
#define CC_IMAGE_BUSYBOX "busybox"

bool cc_image_is_built_in(const char *name);

/* Whether an imported image may have this name. */
CC_MUST_USE bool cc_image_name_check(const char *name, cc_error *err);

CC_MUST_USE bool cc_image_config_check(json_t *config, cc_error *err);

/* Reads a description of this format from a file. */
CC_MUST_USE bool cc_image_description_read(const char *path, json_t **out, cc_error *err);

/* The digest of a description. */
CC_MUST_USE bool cc_image_id(const json_t *description, char out[CC_IMAGE_ID_SIZE], cc_error *err);

#endif
