/* Where the `base` image is kept, for all of a user's homes. */
#ifndef CC_IMAGE_BASE_CACHE_H
#define CC_IMAGE_BASE_CACHE_H

#include "common/file.h"

#define CC_BASE_WAYS_OUT                                                                           \
    "Without it, use the image busybox (--image busybox), or one from `cc-sandbox image import`"

/* The names hold the recipe's digest. */
typedef struct {
    cc_path recipe;
    cc_path folder;
    cc_path image;
    cc_path description; /* Written last: the image is built if this exists. */
    cc_path lock;        /* A builder holds flock() on it. */
    cc_path log;
    cc_path failure; /* Why the last build failed. */
} cc_base_cache;

CC_MUST_USE bool cc_base_cache_locate(cc_base_cache *out, cc_error *err);

bool cc_base_cache_is_built(const cc_base_cache *cache);

#endif
