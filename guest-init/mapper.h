/* The kernel's device mapper, by its ioctls. */
#ifndef CC_GUEST_MAPPER_H
#define CC_GUEST_MAPPER_H

#include <stdint.h>

#include "common/error.h"

#define CC_DISK_BLOCK 4096

/* Each is /dev/dm-N. */
typedef enum {
    CC_MAPPED_IMAGE = 0,
    CC_MAPPED_TAGGED = 1,
    CC_MAPPED_SCRATCH = 2,
    CC_MAPPED_TOOLS = 3,
    CC_MAPPED_CIPHERTEXT = 4, /* Of a private image, verified. */
} cc_mapped;

/* Makes a device of one target, whose parameters may hold a key. Only the scratch disk's can be
 * written to. */
CC_MUST_USE __attribute__((format(printf, 5, 6))) bool
cc_mapper_create(cc_mapped device, const char *target, uint64_t blocks, cc_error *err,
                 const char *format, ...);

#endif
