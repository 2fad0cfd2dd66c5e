#include "guest-init/scratch.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "common/base64.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

#define DISK "/dev/vdb"
#define KEY_SIZE 16
#define UNMOUNT_TIMEOUT_MS 10000

/* Linux, Documentation/admin-guide/device-mapper/dm-integrity.rst and dm-crypt.rst. dm-integrity
 * only stores the tags, without a journal, and has its superblock beside them. */
static bool encrypt(uint64_t blocks, cc_error *err) {
    uint8_t key[KEY_SIZE];
    char hex[CC_HEX_SIZE(KEY_SIZE)];
    if (getrandom(key, sizeof key, 0) != sizeof key) {
        return CC_FAIL_ERRNO(err, "cannot draw a key");
    }
    bool made = cc_mapper_create(CC_MAPPED_TAGGED, "integrity", blocks, err,
                                 DISK " 0 %d D 3 meta_device:" CC_SCRATCH_TAGS
                                      " block_size:4096 journal_sectors:8",
                                 CC_SCRATCH_TAG_SIZE) &&
                cc_mapper_create(CC_MAPPED_SCRATCH, "crypt", blocks, err,
                                 "capi:aegis128-random %s 0 /dev/dm-%d 0 3 integrity:%d:aead "
                                 "sector_size:4096 no_write_workqueue",
                                 cc_hex_encode(CC_BYTES_OF(key), hex), CC_MAPPED_TAGGED,
                                 CC_SCRATCH_TAG_SIZE);
    explicit_bzero(key, sizeof key);
    explicit_bzero(hex, sizeof hex);
    return made;
}

/* Each block is its 32-bit number, a 16-bit length, and its bytes without the zeros at the end. */
static bool format(int device, cc_bytes in, cc_error *err) {
    while (in.len > 0) {
        uint32_t number = 0;
        cc_bytes front;
        uint8_t block[CC_DISK_BLOCK] = {0};
        if (!cc_read_le32(&in, "a block's number", &number, err) ||
            !cc_read_sized16(&in, "a block", &front, err) ||
            !cc_read_copy(&front, "a block", front.len < sizeof block ? front.len : sizeof block,
                          block, err) ||
            !cc_read_end(front, "a block", err)) {
            return false;
        }
        if (pwrite(device, block, sizeof block, (off_t)number * CC_DISK_BLOCK) != sizeof block) {
            return CC_FAIL_ERRNO(err, "cannot format it");
        }
    }
    return true;
}

bool cc_scratch_open(json_t *description, cc_scratch *out, cc_error *err) {
    json_int_t blocks = 0;
    const char *encoded = NULL;
    CC_AUTO(cc_buffer) empty = {0};
    if (!cc_json_unpack(description, "its description", err, "{s:I, s:s !}", "blocks", &blocks,
                        "format", &encoded) ||
        !cc_base64_decode(cc_bytes_of_text(encoded), "format", &empty, err) ||
        !encrypt((uint64_t)blocks, err)) {
        return false;
    }
    CC_AUTO_CLOSE int device = open(CC_SCRATCH_DEVICE, O_RDONLY | O_CLOEXEC);
    CC_AUTO_CLOSE int writer = open(CC_SCRATCH_DEVICE, O_WRONLY | O_CLOEXEC);
    if (device < 0 || writer < 0) {
        return CC_FAIL_ERRNO(err, "cannot open " CC_SCRATCH_DEVICE);
    }
    if (!format(writer, cc_buffer_bytes(&empty), err)) {
        return false;
    }
    *out = (cc_scratch){.blocks = (uint64_t)blocks, .device = CC_MOVE_FD(device)};
    return true;
}

bool cc_scratch_mount(cc_error *err) {
    /* The disk ends with the guest, so age is no reason to write a page: only a lack of memory is,
     * or a snapshot. The timer would also start on a large file long before the dirty limit. */
    if (!cc_file_write_existing("/proc/sys/vm/dirty_writeback_centisecs", cc_bytes_of_text("0"),
                                err)) {
        return false;
    }
    /* Nothing may read ahead into blocks that were never written. The reserved blocks are for
     * CRIU's images: overlayfs writes as root, but without the capability that reaches them. */
    (void)mkdir(CC_SCRATCH, 0755);
    return mount(CC_SCRATCH_DEVICE, CC_SCRATCH, "ext4", MS_NODEV | MS_NOATIME,
                 "noinit_itable,inode_readahead_blks=0,no_prefetch_block_bitmaps,nobarrier,"
                 "noblock_validity,errors=remount-ro,resuid=1") == 0 ||
           CC_FAIL_ERRNO(err, "cannot mount the scratch disk");
}

bool cc_scratch_unmount(cc_error *err) {
    if (umount2(CC_SCRATCH, MNT_DETACH) != 0) {
        return CC_FAIL_ERRNO(err, "cannot unmount the scratch disk");
    }
    for (cc_deadline end = cc_deadline_in(UNMOUNT_TIMEOUT_MS); cc_deadline_left_ms(end) > 0;) {
        CC_AUTO_CLOSE int alone = open(CC_SCRATCH_DEVICE, O_RDONLY | O_EXCL | O_CLOEXEC);
        if (alone >= 0) {
            return true;
        }
        (void)poll(NULL, 0, 1);
    }
    return CC_FAIL(err, CC_ERR_TIMEOUT, "the scratch disk is still in use");
}
