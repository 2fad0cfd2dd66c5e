/* Mounts a squashfs through dm-verity. No header on the disk is read, and a block that the host
 * changes gives an I/O error. */
#ifndef CC_GUEST_VERITY_H
#define CC_GUEST_VERITY_H

#include "common/json.h"
#include "guest-init/mapper.h"

/* `disk` has "data_blocks" of 4096 bytes, followed by their SHA-256 tree with "root_hash" and
 * "salt". Those three are `parameters`. If they also have a "key", the blocks are ciphertext. */
CC_MUST_USE bool cc_verity_mount(const char *disk, json_t *parameters, cc_mapped device,
                                 const char *target, cc_error *err);

#endif
