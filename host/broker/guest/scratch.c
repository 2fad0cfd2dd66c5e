#include "host/broker/guest/scratch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/base64.h"
#include "common/channel/control.h"
#include "common/spawn.h"

#define DISK_MIN_MIB 64
#define DISK_MAX_MIB 65536 /* Its group descriptors must fit in the session's frame. */
#define DEFAULT_TIMES_MEMORY 10
#define MAX_TIMES_MEMORY 32 /* The tags then take a quarter of the memory. */
#define RESERVED_MAX_PERCENT 25

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

bool cc_scratch_size(uint32_t memory_mib, uint32_t asked_mib, uint32_t *out_mib, cc_error *err) {
    uint32_t max = (uint32_t)smaller((uint64_t)memory_mib * MAX_TIMES_MEMORY, DISK_MAX_MIB);
    if (asked_mib != 0 && (asked_mib < DISK_MIN_MIB || asked_mib > max)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "with %u MiB of memory, the disk must be from %d to %u MiB, not %u",
                       memory_mib, DISK_MIN_MIB, max, asked_mib);
    }
    *out_mib = asked_mib != 0 ? asked_mib
                              : (uint32_t)smaller((uint64_t)memory_mib * DEFAULT_TIMES_MEMORY, max);
    return true;
}

/* A block that was never written cannot be read, so the file system must never try. Its tables are
 * lazy, and each inode has a block to itself: ext4 reads a new inode's block if another in it is
 * taken. dm-crypt's tags make checksums needless, and a guest never recovers from a crash. */
static bool make_file_system(int disk, unsigned reserved_percent, cc_error *err) {
    char reserved[16];
    (void)snprintf(reserved, sizeof reserved, "%u", reserved_percent);
    char features[] =
        "none,ext_attr,dir_index,filetype,extent,sparse_super,sparse_super2,large_file,"
        "huge_file,uninit_bg,dir_nlink,extra_isize";
    /* clang-format off */
    char *argv[] = {
        access("/sbin/mke2fs", X_OK) == 0 ? "/sbin/mke2fs" : "/usr/sbin/mke2fs",
        "-q", "-F", "-b", "4096", "-I", "4096", "-i", "20480", "-m", reserved,
        "-O", features,
        "-E", "nodiscard,lazy_itable_init=1,num_backup_sb=0", "/proc/self/fd/0", NULL};
    /* clang-format on */
    CC_AUTO_CLOSE int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    pid_t pid = 0;
    int status = -1;
    if (!cc_spawn_detached(argv, (char *[]){"MKE2FS_CONFIG=/dev/null", NULL}, "/",
                           (int[]){disk, null, null}, &pid, err)) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "%s; install e2fsprogs", err->message);
    }
    return (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0) ||
           CC_FAIL(err, CC_ERR_SYSTEM, "mke2fs failed with wait status %d", status);
}

static bool append_blocks(int disk, cc_buffer *out, cc_error *err) {
    for (off_t at = 0; (at = lseek(disk, at, SEEK_DATA)) >= 0; at += CC_CONTROL_BLOCK) {
        uint8_t block[CC_CONTROL_BLOCK];
        size_t len = sizeof block;
        if (pread(disk, block, sizeof block, at) != sizeof block) {
            return CC_FAIL_ERRNO(err, "cannot read the empty file system");
        }
        while (len > 0 && block[len - 1] == 0) {
            len--;
        }
        if (len > 0 && (!cc_buffer_append_le(out, 4, (uint64_t)at / sizeof block, err) ||
                        !cc_buffer_append_le(out, 2, len, err) ||
                        !cc_buffer_append(out, (cc_bytes){block, len}, err))) {
            return false;
        }
    }
    return true;
}

bool cc_scratch_describe(uint32_t memory_mib, uint32_t disk_mib, json_t **out, cc_error *err) {
    off_t size = (off_t)disk_mib << 20;
    CC_AUTO_CLOSE int disk = memfd_create("scratch", MFD_CLOEXEC);
    if (disk < 0 || ftruncate(disk, size) != 0) {
        return CC_FAIL_ERRNO(err, "cannot make a file to format");
    }
    /* The reserve holds the processes' images while they are saved, however full the disk is. */
    uint64_t percent = ((uint64_t)memory_mib * 100 + disk_mib - 1) / disk_mib;
    CC_AUTO(cc_buffer) blocks = {0};
    CC_AUTO(cc_buffer) text = {0};
    return make_file_system(disk, (unsigned)smaller(percent, RESERVED_MAX_PERCENT), err) &&
           append_blocks(disk, &blocks, err) &&
           cc_base64_encode(cc_buffer_bytes(&blocks), &text, err) &&
           cc_json_pack(out, err, "{s:I, s:s}", "blocks", (json_int_t)size / CC_CONTROL_BLOCK,
                        "format", cc_buffer_text(&text));
}
