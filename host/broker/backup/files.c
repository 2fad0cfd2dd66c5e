#include "host/broker/backup/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "common/file.h"

#define SMALL_FILE_MAX ((size_t)1 << 20)

CC_DEFINE_DROP(DIR, closedir)
CC_DEFINE_DROP(FTS, fts_close)

static bool is_left_out(const char *name) {
    static const char *const patterns[] = {".*",      "state.db*", "*.log",
                                           "*.log.*", "bench-*",   CC_BACKUP_MANIFEST};
    for (size_t i = 0; i < CC_COUNT(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0) {
            return true;
        }
    }
    return false;
}

static bool copy_with(int flags, const char *from, const char *to, cc_error *err) {
    CC_AUTO_CLOSE int source = open(from, O_RDONLY | O_NONBLOCK | O_CLOEXEC | flags);
    if (source < 0) {
        return CC_FAIL_ERRNO(err, "cannot read %s", from);
    }
    CC_AUTO_CLOSE int copy = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    ssize_t sent = copy < 0 ? -1 : 1;
    while (sent > 0) {
        sent = sendfile(copy, source, NULL, INT_MAX);
    }
    if (sent < 0) {
        cc_error_set_errno(err, "cannot copy %s to %s", from, to);
        err->code = CC_ERR_SYSTEM;
        (void)unlink(to);
    }
    return sent == 0;
}

bool cc_backup_copy_file(const char *from, const char *to, cc_error *err) {
    return copy_with(0, from, to, err);
}

/* Others may write to a store's folder, so only a link in the home itself is followed. */
static bool copy_entry(const FTSENT *entry, const char *target, cc_error *err) {
    struct stat present;
    switch (entry->fts_info) {
    case FTS_D:
        return cc_folder_make(target, 0700, err);
    case FTS_F:
        return (stat(target, &present) == 0 &&
                (entry->fts_level == 0 || present.st_size >= entry->fts_statp->st_size)) ||
               copy_with(entry->fts_level == 0 ? 0 : O_NOFOLLOW, entry->fts_path, target, err) ||
               err->code == CC_ERR_NOT_FOUND;
    case FTS_DNR:
    case FTS_ERR:
    case FTS_NS:
        errno = entry->fts_errno;
        return errno == ENOENT || CC_FAIL_ERRNO(err, "cannot read %s", entry->fts_path);
    default:
        return true;
    }
}

static bool copy_tree(const char *from, const char *to, const char *name, cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "%s/%s", from, name)) {
        return false;
    }
    CC_AUTO(FTS) *tree =
        fts_open((char *[]){path.text, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (tree == NULL) {
        return CC_FAIL_ERRNO(err, "cannot read %s", path.text);
    }
    for (const FTSENT *entry; (entry = fts_read(tree)) != NULL;) {
        cc_path target;
        if (!cc_path_format(&target, err, "%s%s", to, entry->fts_path + strlen(from)) ||
            !copy_entry(entry, target.text, err)) {
            return false;
        }
    }
    return true;
}

bool cc_backup_copy_files(const char *from, const char *to, cc_error *err) {
    CC_AUTO(DIR) *folder = opendir(from);
    if (folder == NULL) {
        return CC_FAIL_ERRNO(err, "cannot read %s", from);
    }
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        if (!is_left_out(entry->d_name) && !copy_tree(from, to, entry->d_name, err)) {
            return false;
        }
    }
    return true;
}

static bool read_if_there(const char *folder, const char *name, cc_buffer *out, cc_error *err) {
    cc_path path;
    return cc_path_format(&path, err, "%s/%s", folder, name) &&
           (cc_file_read(path.text, SMALL_FILE_MAX, out, err) || err->code == CC_ERR_NOT_FOUND);
}

bool cc_backup_check_same(const char *folder, const char *other, const char *name, cc_error *err) {
    CC_AUTO(cc_buffer) ours = {0};
    CC_AUTO(cc_buffer) theirs = {0};
    return read_if_there(folder, name, &ours, err) && read_if_there(other, name, &theirs, err) &&
           (theirs.len == 0 || cc_bytes_equal(cc_buffer_bytes(&ours), cc_buffer_bytes(&theirs)) ||
            CC_FAIL(err, CC_ERR_CONFLICT, "%s/%s is not the backup's", other, name));
}

bool cc_backup_sync(const char *folder, cc_error *err) {
    CC_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (fd >= 0 && syncfs(fd) == 0) || CC_FAIL_ERRNO(err, "cannot sync %s", folder);
}
