#include "guest-init/control/orphans.h"

#include <string.h>
#include <unistd.h>

/* Linux, Documentation/filesystems/ext4/: super.rst, group_descr.rst and inodes.rst. In the format
 * that the broker makes, a later group starts with two bitmaps, and then a block for each inode. */
#define S_INODES_PER_GROUP (1024 + 0x28)
#define S_LAST_ORPHAN (1024 + 0xE8)
#define BG_INODE_TABLE 0x8
#define I_DTIME 0x14 /* In an orphan, the number of the next. */
#define I_LINKS_COUNT 0x1A
#define FIRST_INODE 11

static uint32_t number_at(const uint8_t block[CC_DISK_BLOCK], size_t offset) {
    cc_error ignored;
    cc_bytes in = {block + offset, CC_DISK_BLOCK - offset};
    uint32_t value = 0;
    return cc_read_le32(&in, "a number", &value, &ignored) ? value : 0;
}

void cc_orphans_visit(cc_orphans *orphans, uint64_t number, uint8_t block[CC_DISK_BLOCK]) {
    uint64_t group = number / CC_SCRATCH_GROUP;
    uint64_t table = group == 0 ? orphans->first_table : group * CC_SCRATCH_GROUP + 2;
    if (number == 0) {
        orphans->inodes_per_group = number_at(block, S_INODES_PER_GROUP);
    } else if (number == 1) {
        orphans->first_table = number_at(block, BG_INODE_TABLE);
    } else if (number + 1 == table) {
        orphans->bitmap_block = number;
        memcpy(orphans->bitmap, block, sizeof orphans->bitmap);
    } else if (number >= table && orphans->bitmap_block + 1 == table) {
        uint64_t index = number - table;
        uint64_t inode = group * orphans->inodes_per_group + index + 1;
        if (index < orphans->inodes_per_group && inode >= FIRST_INODE &&
            (orphans->bitmap[index / 8] >> index % 8 & 1) != 0 &&
            (uint16_t)number_at(block, I_LINKS_COUNT) == 0 && number_at(block, I_DTIME) == 0) {
            cc_store_le(block + I_DTIME, 4, orphans->last_orphan);
            orphans->last_orphan = (uint32_t)inode;
        }
    }
}

bool cc_orphans_finish(const cc_orphans *orphans, int device, cc_error *err) {
    uint8_t head[4];
    cc_store_le(head, sizeof head, orphans->last_orphan);
    return orphans->last_orphan == 0 ||
           pwrite(device, head, sizeof head, S_LAST_ORPHAN) == sizeof head ||
           CC_FAIL_ERRNO(err, "cannot list the deleted files");
}
