#include "host/cli/tar.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/io.h"

#define BLOCK_SIZE ((size_t)128 << 10)

typedef struct archive_entry tar_entry;
CC_DEFINE_DROP(tar_entry, archive_entry_free)
CC_DEFINE_DROP(FTS, fts_close)

/* A warning is about a name's character set. Names stay bytes, so that loses nothing. */
static bool check(cc_tar *tar, la_ssize_t status, const char *what, cc_error *err) {
    const char *cause =
        status >= ARCHIVE_OK || status == ARCHIVE_WARN ? NULL : archive_error_string(tar);
    return status >= ARCHIVE_OK || status == ARCHIVE_WARN ||
           CC_FAIL(err, CC_ERR_MALFORMED, "%.200s: %s", what, cause == NULL ? "damaged" : cause);
}

static bool pack_contents(cc_tar *tar, const FTSENT *file, cc_error *err) {
    CC_AUTO_CLOSE int fd = open(file->fts_accpath, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0) {
        return CC_FAIL_ERRNO(err, "cannot read %s", file->fts_path);
    }
    uint8_t block[BLOCK_SIZE] __attribute__((uninitialized));
    for (size_t got = 1; got > 0;) {
        if (!cc_io_read_some(fd, block, sizeof block, CC_NEVER, &got, err) ||
            !check(tar, archive_write_data(tar, block, got), file->fts_path, err)) {
            return false;
        }
    }
    return true;
}

static bool pack_entry(cc_tar *tar, const FTSENT *file, const char *path,
                       const cc_tar_filter *filter, cc_error *err) {
    const struct stat *status = file->fts_statp;
    bool is_file = S_ISREG(status->st_mode);
    CC_AUTO(tar_entry) *entry = archive_entry_new();
    CC_AUTO(cc_buffer) contents = {0};
    bool replaced = false;
    cc_path target = {""};
    if (entry == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (S_ISLNK(status->st_mode) &&
        readlink(file->fts_accpath, target.text, sizeof target.text - 1) < 0) {
        return CC_FAIL_ERRNO(err, "cannot read %s", file->fts_path);
    }
    if (is_file && filter->replace != NULL &&
        !filter->replace(filter->context, path, &contents, &replaced, err)) {
        return false;
    }
    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, status->st_mode & (S_IFMT | ACCESSPERMS));
    archive_entry_set_mtime(entry, status->st_mtime, 0);
    archive_entry_set_size(entry, replaced  ? (la_int64_t)contents.len
                                  : is_file ? status->st_size
                                            : 0);
    archive_entry_copy_symlink(entry, S_ISLNK(status->st_mode) ? target.text : NULL);
    return check(tar, archive_write_header(tar, entry), path, err) &&
           (replaced ? check(tar, archive_write_data(tar, contents.data, contents.len), path, err)
                     : !is_file || pack_contents(tar, file, err));
}

bool cc_tar_pack(const char *folder, const cc_tar_filter *filter, int fd, cc_error *err) {
    cc_path root;
    if (!cc_path_format(&root, err, "%s/.", folder)) {
        return false;
    }
    CC_AUTO(FTS) *walk = fts_open((char *[]){root.text, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    CC_AUTO(cc_tar) *tar = archive_write_new();
    if (walk == NULL || tar == NULL) {
        return CC_FAIL_ERRNO(err, "cannot read %s", folder);
    }
    bool packed = check(tar, archive_write_set_format_gnutar(tar), folder, err) &&
                  check(tar, archive_write_open_fd(tar, fd), folder, err);
    for (FTSENT *file; packed && (file = fts_read(walk)) != NULL;) {
        const char *path = file->fts_path + (file->fts_level == 0 ? 0 : strlen(root.text) + 1);
        int kind = file->fts_info;
        if (file->fts_level > 0 && filter->skips != NULL && filter->skips(filter->context, path)) {
            (void)fts_set(walk, file, FTS_SKIP);
        } else if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS) {
            errno = file->fts_errno;
            return CC_FAIL_ERRNO(err, "cannot read %s", file->fts_path);
        } else if (file->fts_level > 0 && (kind == FTS_F || kind == FTS_D || kind == FTS_SL)) {
            packed = pack_entry(tar, file, path, filter, err);
        }
    }
    return packed && check(tar, archive_write_close(tar), folder, err);
}

bool cc_tar_open(int fd, cc_tar **out, cc_error *err) {
    CC_AUTO(cc_tar) *tar = archive_read_new();
    if (tar == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!check(tar, archive_read_support_format_tar(tar), "the archive", err) ||
        !check(tar, archive_read_support_format_empty(tar), "the archive", err) ||
        !check(tar, archive_read_set_options(tar, "tar:read_concatenated_archives"), "the archive",
               err) ||
        !check(tar, archive_read_open_fd(tar, fd, BLOCK_SIZE), "the archive", err)) {
        return false;
    }
    *out = CC_MOVE(tar);
    return true;
}

/* Respells a name of the entry, with `set`. */
static bool respell(tar_entry *entry, const char *name, void (*set)(tar_entry *, const char *),
                    cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "%s", name + (strncmp(name, "./", 2) == 0 ? 2 : 0))) {
        return false;
    }
    size_t len = strlen(path.text);
    if (len > 1 && path.text[len - 1] == '/') {
        path.text[len - 1] = '\0';
    }
    bool is_top = len == 0 || strcmp(path.text, ".") == 0;
    if (!is_top && !cc_path_stays_inside(path.text)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "the archive names a path outside its folder: %.200s",
                       name);
    }
    set(entry, is_top ? "." : path.text);
    return true;
}

bool cc_tar_next(cc_tar *tar, tar_entry **entry, const char **path, cc_error *err) {
    int status = archive_read_next_header(tar, entry);
    *path = NULL;
    if (status == ARCHIVE_EOF || !check(tar, status, "the archive", err)) {
        return status == ARCHIVE_EOF;
    }
    const char *name = archive_entry_pathname(*entry);
    if (name == NULL || archive_entry_sparse_count(*entry) > 0 || archive_entry_size(*entry) < 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the archive has a sparse or nameless entry");
    }
    if (archive_file_count(tar) > CC_TAR_ENTRIES_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "an archive has at most %d entries", CC_TAR_ENTRIES_MAX);
    }
    if (!respell(*entry, name, archive_entry_copy_pathname, err) ||
        (archive_entry_hardlink(*entry) != NULL &&
         !respell(*entry, archive_entry_hardlink(*entry), archive_entry_copy_hardlink, err))) {
        return false;
    }
    *path = archive_entry_pathname(*entry);
    return true;
}

bool cc_tar_read_data(cc_tar *tar, tar_entry *entry, int fd, cc_error *err) {
    la_int64_t total = 0;
    la_int64_t offset = 0;
    const void *block = NULL;
    size_t len = 0;
    for (int status;
         (status = archive_read_data_block(tar, &block, &len, &offset)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK) {
            return check(tar, ARCHIVE_FATAL, "the archive", err);
        }
        if (!cc_io_write_all(fd, (cc_bytes){block, len}, CC_NEVER, err)) {
            return false;
        }
        total += (la_int64_t)len;
    }
    /* An extended header can state any size, whatever follows. */
    return total == archive_entry_size(entry) ||
           CC_FAIL(err, CC_ERR_MALFORMED,
                   "the archive has a file whose size is not the stated one");
}

static bool unpack_here(cc_tar *tar, cc_error *err) {
    const int flags = ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                      ARCHIVE_EXTRACT_SECURE_NODOTDOT | ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS |
                      ARCHIVE_EXTRACT_NO_OVERWRITE;
    tar_entry *entry = NULL;
    for (const char *path = NULL; cc_tar_next(tar, &entry, &path, err);) {
        if (path == NULL) {
            return true;
        }
        mode_t type = archive_entry_filetype(entry);
        bool is_link = archive_entry_hardlink(entry) != NULL;
        /* Its owner can always enter and remove a folder. A hard link brings no data of its own. */
        archive_entry_set_perm(entry, (archive_entry_perm(entry) & ACCESSPERMS) |
                                          (type == AE_IFDIR ? S_IRWXU : 0));
        archive_entry_set_size(entry, is_link ? 0 : archive_entry_size(entry));
        if ((type == AE_IFREG || type == AE_IFDIR || type == AE_IFLNK || is_link) &&
            archive_read_extract(tar, entry, flags) != ARCHIVE_OK) {
            return check(tar, ARCHIVE_FATAL, path, err);
        }
    }
    return false;
}

bool cc_tar_unpack(int fd, const char *folder, cc_error *err) {
    CC_AUTO_CLOSE int before = open(".", O_PATH | O_CLOEXEC);
    if (before < 0 || mkdir(folder, ACCESSPERMS) != 0 || chdir(folder) != 0) {
        return CC_FAIL_ERRNO(err, "cannot make the new folder %s", folder);
    }
    cc_tar *tar = NULL;
    bool unpacked = cc_tar_open(fd, &tar, err) && unpack_here(tar, err);
    cc_tar_drop(&tar); /* It sets the folders' modes now, relative to this one. */
    return fchdir(before) == 0 ? unpacked : CC_FAIL_ERRNO(err, "cannot leave %s", folder);
}
