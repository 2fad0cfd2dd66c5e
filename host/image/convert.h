/* Turns an image or a root into a squashfs. This process only copies bytes: cc-unpack and
 * tar2sqfs parse them, each confined as QEMU is, with no network and none of the user's files. */
#ifndef CC_IMAGE_CONVERT_H
#define CC_IMAGE_CONVERT_H

#include "common/json.h"
#include "host/image/progress.h"

#define CC_IMAGE_DEFAULT_MAX_SIZE ((uint64_t)8 << 30)

typedef struct {
    const char *source; /* As cc_image_feed() takes it. */
    const char *ref;    /* Picks one image of several. May be NULL. */
    uint64_t max_size;  /* What the source, and then its layers, may expand to. */
    json_t *overrides;  /* Any part of a configuration (description.h). */
    const char *work;   /* A private folder, for scratch files. */
    const char *output; /* A new file in it. */
} cc_conversion;

/* The caller must have one thread. */
CC_MUST_USE bool cc_image_convert(const cc_conversion *conversion, cc_progress *progress,
                                  json_t **config, cc_error *err);

#endif
