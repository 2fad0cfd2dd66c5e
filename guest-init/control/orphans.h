/* A file that was deleted but open at a save still has its blocks, and ext4 without a journal does
 * not note that. This puts each on ext4's list of orphans as the disk is restored, so that the
 * mount frees them. CRIU brings its own copy of those that a restored process needs. */
#ifndef CC_GUEST_CONTROL_ORPHANS_H
#define CC_GUEST_CONTROL_ORPHANS_H

#include "common/bytes.h"
#include "guest-init/scratch.h"

/* `cc_orphans orphans = {0};` */
typedef struct {
    uint32_t inodes_per_group;
    uint32_t first_table;
    uint32_t last_orphan;
    uint64_t bitmap_block;
    uint8_t bitmap[CC_DISK_BLOCK];
} cc_orphans;

/* For each block of the disk, in order, before it is written. It may change the block. */
void cc_orphans_visit(cc_orphans *orphans, uint64_t number, uint8_t block[CC_DISK_BLOCK]);

/* Points the superblock, which has been written, to the list. */
CC_MUST_USE bool cc_orphans_finish(const cc_orphans *orphans, int device, cc_error *err);

#endif
