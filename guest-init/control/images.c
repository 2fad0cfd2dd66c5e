#include "guest-init/control/images.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "common/io.h"
#include "guest-init/rootfs.h"

#define SUPERVISOR_PART "supervisor"
#define SUPERVISOR_PATH CC_ROOTFS_GIVEN CC_ROOTFS_SUPERVISOR
#define BUNDLE_PART "images"
#define GHOST_PREFIX "ghost-file-"
#define GHOST_OVERHEAD_BLOCKS 4
#define OWN_PART_MIN ((off_t)256 << 10)
#define OWN_PARTS_MAX (CC_CONTROL_PARTS_MAX - 3)

CC_DEFINE_DROP(DIR, closedir)

/* Gathers a part's bytes into whole frames. */
typedef struct {
    cc_parts *parts;
    uint64_t offset;
    size_t len;
} writer;

static bool flush(writer *self, cc_error *err) {
    size_t len = self->len;
    self->offset += len;
    self->len = 0;
    return len == 0 || cc_parts_send_data(self->parts, self->offset - len, len, err);
}

static bool put(writer *self, cc_bytes heading, cc_error *err) {
    for (size_t i = 0; i < heading.len; i++) {
        self->parts->data[self->len++] = heading.data[i];
        if (self->len == CC_PARTS_SENT_MAX && !flush(self, err)) {
            return false;
        }
    }
    return true;
}

static bool put_file(writer *self, int folder, const char *name, cc_error *err) {
    CC_AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    for (ssize_t got = 1; got > 0;) {
        got = read(fd, self->parts->data + self->len, CC_PARTS_SENT_MAX - self->len);
        if (got < 0) {
            return CC_FAIL_ERRNO(err, "cannot read %s", name);
        }
        self->len += (size_t)got;
        if (self->len == CC_PARTS_SENT_MAX && !flush(self, err)) {
            return false;
        }
    }
    return true;
}

static bool send_file(cc_parts *parts, const char *part, int folder, const char *name,
                      cc_error *err) {
    writer out = {.parts = parts};
    return cc_parts_send_name(parts, part, false, err) && put_file(&out, folder, name, err) &&
           flush(&out, err);
}

static const char *next_file(DIR *folder, off_t *size) {
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        struct stat status;
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode)) {
            *size = status.st_size;
            return entry->d_name;
        }
    }
    return NULL;
}

/* In a part of their own, pages keep their places, so the store knows those that it has. */
static bool send_large_files(cc_parts *parts, DIR *folder, cc_error *err) {
    off_t size = 0;
    size_t sent = 0;
    for (const char *name; sent < OWN_PARTS_MAX && (name = next_file(folder, &size)) != NULL;) {
        if (size >= OWN_PART_MIN && name[strspn(name, CC_CONTROL_NAME_CHARACTERS)] == '\0') {
            if (!send_file(parts, name, dirfd(folder), name, err) ||
                !(unlinkat(dirfd(folder), name, 0) == 0 ||
                  CC_FAIL_ERRNO(err, "cannot remove %s", name))) {
                return false;
            }
            sent++;
        }
    }
    return true;
}

static bool send_bundle(cc_parts *parts, DIR *folder, cc_error *err) {
    writer out = {.parts = parts};
    off_t size = 0;
    bool sent = cc_parts_send_name(parts, BUNDLE_PART, false, err);
    rewinddir(folder);
    for (const char *name; sent && (name = next_file(folder, &size)) != NULL;) {
        CC_AUTO(cc_buffer) heading = {0};
        sent = cc_buffer_append_le(&heading, 2, strlen(name), err) &&
               cc_buffer_append(&heading, cc_bytes_of_text(name), err) &&
               cc_buffer_append_le(&heading, 8, (uint64_t)size, err) &&
               put(&out, cc_buffer_bytes(&heading), err) &&
               put_file(&out, dirfd(folder), name, err);
    }
    return sent && flush(&out, err);
}

/* A restore writes deleted files again through the overlay, beside the images. */
static bool check_room(DIR *folder, cc_error *err) {
    struct statfs disk = {0};
    uint64_t blocks = 0;
    off_t size = 0;
    for (const char *name; (name = next_file(folder, &size)) != NULL;) {
        if (strncmp(name, GHOST_PREFIX, strlen(GHOST_PREFIX)) == 0) {
            blocks += (uint64_t)size / CC_DISK_BLOCK + GHOST_OVERHEAD_BLOCKS;
        }
    }
    rewinddir(folder);
    return (fstatfs(dirfd(folder), &disk) == 0 && blocks <= disk.f_bavail) ||
           CC_FAIL(err, CC_ERR_CONFLICT,
                   "the disk has no room to restore the deleted files that are open; free some");
}

bool cc_images_send(cc_parts *parts, cc_error *err) {
    CC_AUTO(DIR) *folder = opendir(CC_IMAGES);
    if (folder == NULL) {
        return CC_FAIL_ERRNO(err, "cannot list " CC_IMAGES);
    }
    return check_room(folder, err) &&
           send_file(parts, SUPERVISOR_PART, AT_FDCWD, SUPERVISOR_PATH, err) &&
           send_large_files(parts, folder, err) && send_bundle(parts, folder, err);
}

static bool create(int folder, cc_bytes name, int *out, cc_error *err) {
    char text[NAME_MAX + 1] = "";
    size_t len = name.len;
    if (len >= sizeof text || !cc_read_copy(&name, "a name", len, text, err) ||
        strchr(text, '/') != NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "an image has a wrong name");
    }
    /* CRIU reads some as the root of the namespace that it restores. */
    *out = openat(folder, text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return *out >= 0 || CC_FAIL_ERRNO(err, "cannot create the image %s", text);
}

bool cc_images_unpack(cc_bytes in, int folder, cc_error *err) {
    while (in.len > 0) {
        cc_bytes name;
        cc_bytes contents;
        uint64_t len = 0;
        CC_AUTO_CLOSE int fd = -1;
        if (!cc_read_sized16(&in, "an image's name", &name, err) ||
            !cc_read_le64(&in, "an image's length", &len, err) ||
            !cc_read_bytes(&in, "an image", len, &contents, err) ||
            !create(folder, name, &fd, err) || !cc_io_write_all(fd, contents, CC_NEVER, err)) {
            return false;
        }
    }
    return true;
}

static bool unpack_file(int bundle, int folder, cc_error *err) {
    size_t len = (size_t)lseek(bundle, 0, SEEK_END);
    void *data = mmap(NULL, len, PROT_READ, MAP_SHARED, bundle, 0);
    if (data == MAP_FAILED) {
        return CC_FAIL_ERRNO(err, "cannot map the images");
    }
    bool unpacked = cc_images_unpack((cc_bytes){data, len}, folder, err);
    (void)munmap(data, len);
    (void)unlinkat(folder, BUNDLE_PART, 0);
    return unpacked;
}

static bool open_part(const char *name, int folder, int *out, cc_error *err) {
    if (strcmp(name, SUPERVISOR_PART) != 0) {
        return create(folder, cc_bytes_of_text(name), out, err);
    }
    *out = open(SUPERVISOR_PATH, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return *out >= 0 || CC_FAIL_ERRNO(err, "cannot replace the supervisor");
}

static bool receive_part(cc_parts *parts, int folder, cc_error *err) {
    bool is_bundle = strcmp((const char *)parts->data, BUNDLE_PART) == 0;
    CC_AUTO_CLOSE int fd = -1;
    if (!open_part((const char *)parts->data, folder, &fd, err)) {
        return false;
    }
    while (cc_parts_receive(parts, err)) {
        if (parts->type != CC_CONTROL_DATA) {
            return !is_bundle || unpack_file(fd, folder, err);
        }
        errno = ENOSPC; /* For a short write. */
        if (pwrite(fd, parts->data, parts->len, (off_t)parts->offset) != (ssize_t)parts->len) {
            return CC_FAIL_ERRNO(err, "cannot write an image");
        }
    }
    return false;
}

bool cc_images_receive(cc_parts *parts, cc_error *err) {
    CC_AUTO_CLOSE int folder = open(CC_IMAGES, O_PATH | O_CLOEXEC);
    bool received = folder >= 0 || CC_FAIL_ERRNO(err, "cannot open " CC_IMAGES);
    while (received && parts->type == CC_CONTROL_PART) {
        received = receive_part(parts, folder, err);
    }
    return received;
}
