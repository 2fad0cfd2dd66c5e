/* Opens the root disk through dm-verity. Every parameter comes from the broker: no header on the
 * disk is read, and a block that the host changes gives an I/O error. */
#ifndef CC_GUEST_VERITY_H
#define CC_GUEST_VERITY_H

#include <stdint.h>

#include "common/error.h"

#define CC_VERITY_DEVICE "/dev/dm-0"

/* `data_blocks` of 4096 bytes, followed by their SHA-256 tree. */
typedef struct {
    uint64_t data_blocks;
    uint8_t hash[32];
    uint8_t salt[32];
} cc_verity_image;

/* Makes CC_VERITY_DEVICE from /dev/vda. */
CC_MUST_USE bool cc_verity_open(const cc_verity_image *image, cc_error *err);

#endif
