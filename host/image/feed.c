#include "host/image/feed.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/io.h"
#include "host/image/tar.h"

#define STAGE "reading"
#define PIECE 65536

typedef struct archive_entry_linkresolver link_finder;
CC_DEFINE_DROP(link_finder, archive_entry_linkresolver_free)

typedef struct {
    cc_archive *disk;
    cc_archive *writer;
    link_finder *links;
    size_t prefix_len;
    cc_progress *progress;
    uint64_t done;
} folder_feed;

static bool fail_writing(const folder_feed *self, cc_error *err) {
    return CC_FAIL(err, CC_ERR_UNAVAILABLE, "cannot pass it on: %s", cc_tar_problem(self->writer));
}

static bool fail_reading(const folder_feed *self, cc_error *err) {
    return CC_FAIL(err, CC_ERR_SYSTEM, "%s: %s", cc_tar_problem(self->disk),
                   strerror(archive_errno(self->disk)));
}

static bool copy_contents(folder_feed *self, cc_error *err) {
    uint8_t piece[PIECE];
    for (la_ssize_t len; (len = archive_read_data(self->disk, piece, sizeof piece)) != 0;) {
        if (len < 0) {
            return fail_reading(self, err);
        }
        if (archive_write_data(self->writer, piece, (size_t)len) < 0) {
            return fail_writing(self, err);
        }
        self->done += (uint64_t)len;
        cc_progress_bytes(self->progress, STAGE, self->done, 0);
    }
    return true;
}

static bool copy_entry(folder_feed *self, cc_archive_entry *entry, cc_error *err) {
    mode_t type = archive_entry_filetype(entry);
    if (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK && type != AE_IFIFO) {
        return true;
    }
    CC_AUTO(cc_buffer) name = {0};
    if (!cc_buffer_printf(&name, err, "./%s", archive_entry_pathname(entry) + self->prefix_len)) {
        return false;
    }
    archive_entry_copy_pathname(entry, cc_buffer_text(&name));
    if (archive_entry_uid(entry) == geteuid()) {
        archive_entry_set_uid(entry, 0);
    }
    if (archive_entry_gid(entry) == getegid()) {
        archive_entry_set_gid(entry, 0);
    }
    cc_archive_entry *unused = NULL;
    archive_entry_linkify(self->links, &entry, &unused);
    return (archive_write_header(self->writer, entry) == ARCHIVE_OK || fail_writing(self, err)) &&
           (archive_entry_size(entry) == 0 || type != AE_IFREG || copy_contents(self, err));
}

static bool feed_folder(const char *path, int fd, cc_progress *progress, cc_error *err) {
    CC_AUTO(cc_archive) *disk = archive_read_disk_new();
    CC_AUTO(cc_archive) *writer = NULL;
    CC_AUTO(link_finder) *links = archive_entry_linkresolver_new();
    CC_AUTO(cc_archive_entry) *entry = archive_entry_new();
    CC_AUTO_FREE char *real = realpath(path, NULL);
    if (disk == NULL || links == NULL || entry == NULL || real == NULL) {
        return CC_FAIL_ERRNO(err, "cannot start reading");
    }
    if (!cc_tar_writer_new(fd, &writer, err)) {
        return false;
    }
    archive_entry_linkresolver_set_strategy(links, ARCHIVE_FORMAT_TAR);
    folder_feed self = {disk, writer, links, strlen(real), progress, 0};
    const int behaviour = ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS | ARCHIVE_READDISK_NO_ACL |
                          ARCHIVE_READDISK_NO_FFLAGS | ARCHIVE_READDISK_NO_SPARSE;
    if (archive_read_disk_set_behavior(disk, behaviour) != ARCHIVE_OK ||
        archive_read_disk_set_symlink_physical(disk) != ARCHIVE_OK ||
        archive_read_disk_open(disk, real) != ARCHIVE_OK) {
        return fail_reading(&self, err);
    }
    for (int status; (status = archive_read_next_header2(disk, entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK || archive_read_disk_descend(disk) != ARCHIVE_OK) {
            return fail_reading(&self, err);
        }
        if (!copy_entry(&self, entry, err)) {
            return CC_FAIL_CONTEXT(err, "%s", archive_entry_pathname(entry));
        }
    }
    return archive_write_close(writer) == ARCHIVE_OK || fail_writing(&self, err);
}

static bool feed_file(int source, uint64_t size, int fd, cc_progress *progress, cc_error *err) {
    uint8_t piece[PIECE];
    uint64_t done = 0;
    for (size_t len = 1; len > 0;) {
        if (!cc_io_read_some(source, piece, sizeof piece, CC_NEVER, &len, err) ||
            !cc_io_write_all(fd, (cc_bytes){piece, len}, CC_NEVER, err)) {
            return false;
        }
        done += len;
        cc_progress_bytes(progress, STAGE, done, size);
    }
    return true;
}

bool cc_image_feed(const char *path, int fd, cc_progress *progress, cc_error *err) {
    if (strcmp(path, "-") == 0) {
        return feed_file(STDIN_FILENO, 0, fd, progress, err);
    }
    struct stat status;
    CC_AUTO_CLOSE int source = open(path, O_RDONLY | O_CLOEXEC);
    if (source < 0 || fstat(source, &status) != 0) {
        return CC_FAIL_ERRNO(err, "cannot open it");
    }
    return S_ISDIR(status.st_mode) ? feed_folder(path, fd, progress, err)
                                   : feed_file(source, (uint64_t)status.st_size, fd, progress, err);
}
