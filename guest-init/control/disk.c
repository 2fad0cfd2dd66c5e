/* A block is saved if ext4's bitmap says that it is in use, and it has a tag, so was written. Each
 * write draws a new random IV. So the sum of the IVs of a stretch of blocks is a fingerprint that
 * shows a change without reading them, and which the workload can neither see nor choose. */
#include "guest-init/control/disk.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "guest-init/control/orphans.h"

#define STRETCH 16  /* Blocks. Their tags fill a sector. */
#define WINDOW 1024 /* Blocks whose tags are read at once. */
#define TAG_WORDS (CC_SCRATCH_TAG_SIZE / 8)
#define IV_WORD 2 /* dm-crypt stores the authentication tag, then the IV. */
#define DIRECT_MIN ((size_t)64 << 10)

/* Linux, Documentation/filesystems/ext4/group_descr.rst; for the format that the broker makes. */
#define GROUP CC_SCRATCH_GROUP
#define DESCRIPTOR_SIZE 32
#define DESCRIPTORS_PER_BLOCK (CC_DISK_BLOCK / DESCRIPTOR_SIZE)
#define BLOCK_UNINIT 2

typedef enum {
    RUN_NONE,
    RUN_DATA,
    RUN_HOLE
} run_kind;

typedef struct {
    alignas(CC_DISK_BLOCK) uint8_t descriptors[CC_DISK_BLOCK];
    uint16_t used[GROUP / STRETCH];
    uint64_t tags[WINDOW * TAG_WORDS];
    cc_scratch *scratch;
    cc_parts *parts; /* NULL to take the fingerprints alone. */
    int device;
    int tag_device;
    run_kind kind; /* Of the blocks that are yet to be sent. */
    uint64_t first;
    uint64_t count;
} walk;

static bool read_at(int fd, void *data, size_t len, uint64_t offset, cc_error *err) {
    errno = EIO; /* For a short read. */
    if (pread(fd, data, len, (off_t)offset) == (ssize_t)len) {
        return true;
    }
    return errno == EILSEQ
               ? CC_FAIL(err, CC_ERR_UNTRUSTED, "the host has changed a block of the scratch disk")
               : CC_FAIL_ERRNO(err, "cannot read the scratch disk");
}

static bool send_run(walk *self, cc_error *err) {
    uint64_t offset = self->first * CC_DISK_BLOCK;
    uint64_t len = self->count * CC_DISK_BLOCK;
    if (self->kind == RUN_HOLE) {
        return cc_parts_send_hole(self->parts, offset, len, err);
    }
    return self->kind == RUN_NONE || (read_at(self->device, self->parts->data, len, offset, err) &&
                                      cc_parts_send_data(self->parts, offset, len, err));
}

static bool add_block(walk *self, run_kind kind, uint64_t block, cc_error *err) {
    bool full = kind == RUN_DATA && self->count * CC_DISK_BLOCK == CC_PARTS_SENT_MAX;
    if (kind != self->kind || block != self->first + self->count || full) {
        if (!send_run(self, err)) {
            return false;
        }
        self->kind = kind;
        self->first = block;
        self->count = 0;
    }
    self->count++;
    return true;
}

static bool visit_stretch(walk *self, uint64_t first, cc_error *err) {
    unsigned used = self->used[first % GROUP / STRETCH];
    unsigned present = 0;
    uint64_t print = 0;
    for (unsigned i = 0; used >> i != 0; i++) {
        uint64_t iv = self->tags[(first % WINDOW + i) * TAG_WORDS + IV_WORD];
        if ((used >> i & 1) != 0 && iv != 0) {
            present |= 1U << i;
            print += iv;
        }
    }
    uint64_t *known = &self->scratch->prints[first / STRETCH];
    if (print == *known) {
        return true;
    }
    run_kind absent = *known == 0 ? RUN_NONE : RUN_HOLE;
    *known = print;
    for (unsigned i = 0; self->parts != NULL && i < STRETCH; i++) {
        if (!add_block(self, (present >> i & 1) != 0 ? RUN_DATA : absent, first + i, err)) {
            return false;
        }
    }
    return true;
}

static bool visit_window(walk *self, uint64_t first, cc_error *err) {
    cc_bytes used = {(uint8_t *)&self->used[first % GROUP / STRETCH], WINDOW / 8};
    if (!cc_bytes_all_zero(used) &&
        !read_at(self->tag_device, self->tags, sizeof self->tags,
                 CC_SCRATCH_TAGS_START + first * CC_SCRATCH_TAG_SIZE, err)) {
        return false;
    }
    for (uint64_t at = first; at < first + WINDOW && at < self->scratch->blocks; at += STRETCH) {
        if (!visit_stretch(self, at, err)) {
            return false;
        }
    }
    return true;
}

/* A group holds its own tables, so one whose bitmap was never made has nothing, and never had. */
static bool visit_group(walk *self, uint64_t group, cc_error *err) {
    size_t index = group % DESCRIPTORS_PER_BLOCK;
    cc_bytes in = {self->descriptors + index * DESCRIPTOR_SIZE, DESCRIPTOR_SIZE};
    uint32_t bitmap = 0;
    uint16_t flags = 0;
    if ((index == 0 && !read_at(self->device, self->descriptors, CC_DISK_BLOCK,
                                CC_DISK_BLOCK + group * DESCRIPTOR_SIZE, err)) ||
        !cc_read_le32(&in, "bg_block_bitmap", &bitmap, err) ||
        !cc_read_skip(&in, "a group's counts", 14, err) ||
        !cc_read_le16(&in, "bg_flags", &flags, err)) {
        return false;
    }
    if ((flags & BLOCK_UNINIT) != 0) {
        return true;
    }
    bool visited =
        read_at(self->device, self->used, CC_DISK_BLOCK, (uint64_t)bitmap * CC_DISK_BLOCK, err);
    uint64_t end = (group + 1) * GROUP;
    for (uint64_t at = group * GROUP; at < end && at < self->scratch->blocks; at += WINDOW) {
        visited = visited && visit_window(self, at, err);
    }
    return visited;
}

static bool walk_disk(cc_scratch *scratch, cc_parts *parts, bool relative, const char *id,
                      cc_error *err) {
    scratch->saved_as[0] = '\0';
    if (!relative) {
        free(scratch->prints);
        scratch->prints = calloc(scratch->blocks / STRETCH, sizeof *scratch->prints);
    }
    if (scratch->prints == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    CC_AUTO_CLOSE int device = open(CC_SCRATCH_DEVICE, O_RDONLY | O_DIRECT | O_CLOEXEC);
    CC_AUTO_CLOSE int tags = open(CC_SCRATCH_TAGS, O_RDONLY | O_DIRECT | O_CLOEXEC);
    /* The flush also makes dm-integrity write out the tags that it has cached. */
    if (device < 0 || tags < 0 || fsync(device) != 0) {
        return CC_FAIL_ERRNO(err, "cannot flush the scratch disk");
    }
    walk self = {.scratch = scratch, .parts = parts, .device = device, .tag_device = tags};
    bool walked = true;
    for (uint64_t group = 0; group * GROUP < scratch->blocks; group++) {
        walked = walked && visit_group(&self, group, err);
    }
    if (!walked || !send_run(&self, err)) {
        return false;
    }
    (void)snprintf(scratch->saved_as, sizeof scratch->saved_as, "%s", id);
    return true;
}

bool cc_disk_save(cc_scratch *scratch, cc_parts *parts, const char *id, const char *base,
                  cc_error *err) {
    bool relative = base[0] != '\0' && strcmp(base, scratch->saved_as) == 0;
    CC_AUTO_CLOSE int mounted = open(CC_SCRATCH, O_RDONLY | O_CLOEXEC);
    if (mounted < 0 || syncfs(mounted) != 0 || ioctl(mounted, FIFREEZE, 0) != 0) {
        return CC_FAIL_ERRNO(err, "cannot write out the scratch disk");
    }
    bool sent = cc_parts_send_name(parts, CC_CONTROL_DISK, relative, err) &&
                walk_disk(scratch, parts, relative, id, err);
    return (ioctl(mounted, FITHAW, 0) == 0 || CC_FAIL_ERRNO(err, "cannot thaw the scratch disk")) &&
           sent;
}

bool cc_disk_restore(cc_scratch *scratch, cc_parts *parts, const char *id, cc_error *err) {
    CC_AUTO_CLOSE int direct = open(CC_SCRATCH_DEVICE, O_WRONLY | O_DIRECT | O_CLOEXEC);
    CC_AUTO_CLOSE int cached = open(CC_SCRATCH_DEVICE, O_WRONLY | O_CLOEXEC);
    if (direct < 0 || cached < 0) {
        return CC_FAIL_ERRNO(err, "cannot open the scratch disk to write");
    }
    cc_orphans orphans = {0};
    while (cc_parts_receive(parts, err)) {
        if (parts->type != CC_CONTROL_DATA) {
            return cc_orphans_finish(&orphans, cached, err) &&
                   walk_disk(scratch, NULL, false, id, err);
        }
        if (parts->offset / CC_DISK_BLOCK + parts->len / CC_DISK_BLOCK > scratch->blocks) {
            return CC_FAIL(err, CC_ERR_CONFLICT, "the saved disk is larger than this guest's");
        }
        for (size_t at = 0; at + CC_DISK_BLOCK <= parts->len; at += CC_DISK_BLOCK) {
            cc_orphans_visit(&orphans, (parts->offset + at) / CC_DISK_BLOCK, parts->data + at);
        }
        /* The cache gathers small pieces, which would each have to be waited for. */
        if (pwrite(parts->len >= DIRECT_MIN ? direct : cached, parts->data, parts->len,
                   (off_t)parts->offset) != (ssize_t)parts->len) {
            return CC_FAIL_ERRNO(err, "cannot write the scratch disk");
        }
    }
    return false;
}
