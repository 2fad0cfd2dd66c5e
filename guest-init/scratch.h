/* The scratch disk: ext4 on authenticated dm-crypt, under a key that only this kernel has. Each
 * block's random IV and tag stay in guest memory, so a block that the host changes, moves or puts
 * back gives an I/O error. So does one that was never written. */
#ifndef CC_GUEST_SCRATCH_H
#define CC_GUEST_SCRATCH_H

#include "common/channel/control.h"
#include "common/json.h"
#include "guest-init/mapper.h"

#define CC_SCRATCH "/scratch"
#define CC_SCRATCH_DEVICE "/dev/dm-2"
#define CC_SCRATCH_TAGS "/dev/ram0"
#define CC_SCRATCH_TAG_SIZE 32
#define CC_SCRATCH_GROUP 32768 /* The blocks in one of ext4's groups. */

/* Before the tags, dm-integrity has 8 sectors of superblock and one unused section of journal: 8
 * sectors and 32 blocks (Linux, drivers/md/dm-integrity.c, calculate_device_limits). */
#define CC_SCRATCH_TAGS_START ((uint64_t)(1 + 1 + 32) * CC_DISK_BLOCK)

typedef struct {
    uint64_t blocks;
    int device; /* Kept open to read, so that the kernel keeps what it has cached. */
    /* What it held at the latest save or restore, and the broker's name for that, or "". */
    uint64_t *prints;
    char saved_as[CC_CONTROL_NAME_SIZE];
} cc_scratch;

/* `description` has the size in "blocks", and in "format" those of an empty file system. */
CC_MUST_USE bool cc_scratch_open(json_t *description, cc_scratch *out, cc_error *err);

/* Nobody may have the device open to write. */
CC_MUST_USE bool cc_scratch_mount(cc_error *err);

/* Returns when the kernel has let go of the file system. */
CC_MUST_USE bool cc_scratch_unmount(cc_error *err);

#endif
