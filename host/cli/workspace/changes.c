#include "host/cli/workspace/changes.h"

#include <string.h>

#include "common/io.h"
#include "host/cli/tar.h"
#include "host/cli/transfer.h"

bool cc_changes_list(int fd, cc_buffer *names, cc_error *err) {
    CC_AUTO(cc_tar) *tar = NULL;
    struct archive_entry *entry = NULL;
    const char *path = NULL;
    bool listed = cc_file_rewind(fd, err) && cc_tar_open(fd, &tar, err);
    while (listed && (listed = cc_tar_next(tar, &entry, &path, err)) && path != NULL) {
        listed =
            archive_entry_filetype(entry) == AE_IFDIR ||
            (cc_buffer_printf(names, err, "./%s", path) && cc_buffer_append_zeros(names, 1, err));
    }
    return listed;
}

/* As git-fast-import(1) reads a path of any bytes. */
static bool append_quoted(cc_buffer *line, const char *path, cc_error *err) {
    bool made = cc_buffer_printf(line, err, " \"");
    for (; made && *path != '\0'; path++) {
        unsigned char byte = (unsigned char)*path;
        made = byte < ' ' || byte == '"' || byte == '\\'
                   ? cc_buffer_printf(line, err, "\\%03o", byte)
                   : cc_buffer_append(line, CC_BYTES_OF(byte), err);
    }
    return made && cc_buffer_printf(line, err, "\"");
}

static bool import_entry(cc_tar *tar, struct archive_entry *entry, const char *path, int stream,
                         cc_error *err) {
    const char *same_as = archive_entry_hardlink(entry);
    const char *target =
        archive_entry_filetype(entry) == AE_IFLNK ? archive_entry_symlink(entry) : NULL;
    bool is_file = same_as == NULL && archive_entry_filetype(entry) == AE_IFREG;
    const char *mode = target != NULL                               ? "120000"
                       : (archive_entry_perm(entry) & S_IXUSR) != 0 ? "100755"
                                                                    : "100644";
    CC_AUTO(cc_buffer) line = {0};
    bool made = true;
    if (same_as != NULL) {
        made = cc_buffer_printf(&line, err, "C") && append_quoted(&line, same_as, err) &&
               append_quoted(&line, path, err) && cc_buffer_printf(&line, err, "\n");
    } else if (is_file || target != NULL) {
        made = cc_buffer_printf(&line, err, "M %s inline", mode) &&
               append_quoted(&line, path, err) &&
               cc_buffer_printf(&line, err, "\ndata %zu\n%s",
                                is_file ? (size_t)archive_entry_size(entry) : strlen(target),
                                is_file ? "" : target);
    }
    return made && cc_io_write_all(stream, cc_buffer_bytes(&line), CC_NEVER, err) &&
           (!is_file || cc_tar_read_data(tar, entry, stream, err));
}

/* A hard link becomes a copy, which git would also make of a whole folder. So its source must be a
 * file that was taken, and no file may become a folder. `taken` has each file's size. */
static bool take(json_t *taken, struct archive_entry *entry, const char *path, uint64_t *total,
                 cc_error *err) {
    const char *same_as = archive_entry_hardlink(entry);
    if (same_as != NULL && json_object_get(taken, same_as) == NULL) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "the archive links to a file that it lacks: %.200s",
                       same_as);
    }
    for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        if (json_object_getn(taken, path, (size_t)(slash - path)) != NULL) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED, "the archive has a path below a file: %.200s",
                           path);
        }
    }
    json_int_t size = same_as == NULL ? archive_entry_size(entry) : cc_json_integer(taken, same_as);
    *total += (uint64_t)size;
    return *total > CC_TRANSFER_MAX
               ? CC_FAIL(err, CC_ERR_LIMIT, "a workspace has at most %d GiB",
                         (int)(CC_TRANSFER_MAX >> 30))
               : json_object_set_new_nocheck(taken, path, json_integer(size)) == 0 ||
                     CC_FAIL_MEMORY(err);
}

static bool import_archive(const cc_scope *scope, int archive, const char *branch, int stream,
                           cc_error *err) {
    CC_AUTO(cc_tar) *tar = NULL;
    CC_AUTO(cc_buffer) head = {0};
    CC_AUTO(json_t) *taken = json_object();
    uint64_t total = 0;
    struct archive_entry *entry = NULL;
    const char *path = NULL;
    bool done = cc_buffer_printf(&head, err, "commit refs/heads/%s\ncommitter <> 0 +0000\ndata 0\n",
                                 branch) &&
                cc_io_write_all(stream, cc_buffer_bytes(&head), CC_NEVER, err) &&
                cc_file_rewind(archive, err) && cc_tar_open(archive, &tar, err);
    while (done && (done = cc_tar_next(tar, &entry, &path, err)) && path != NULL) {
        if (archive_entry_filetype(entry) != AE_IFDIR && strcmp(path, ".") != 0 &&
            cc_scope_fate(scope, path) == CC_PATH_RETURNS) {
            done = take(taken, entry, path, &total, err) &&
                   import_entry(tar, entry, path, stream, err);
        }
    }
    return done;
}

/* Whatever the archives did to each other's entries, the patch itself must hold only what may
 * return. */
static bool check_result(const cc_git *git, const cc_scope *scope, cc_error *err) {
    CC_AUTO(cc_buffer) names = {0};
    if (!cc_git_ask(
            git, (const char *[]){"diff-tree", "-r", "--name-only", "-z", "before", "after", NULL},
            (cc_bytes){0}, &names, err)) {
        return false;
    }
    cc_bytes rest = cc_buffer_bytes(&names);
    for (const char *name; (name = cc_take_name(&rest)) != NULL;) {
        if (cc_scope_fate(scope, name) == CC_PATH_WITHHELD) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED, "the sandbox tried to slip %.200s into the patch",
                           name);
        }
    }
    return true;
}

bool cc_changes_compare(const cc_git *git, const cc_scope *scope, int before, int after, int patch,
                        cc_buffer *summary, cc_error *err) {
    CC_AUTO_CLOSE int stream = -1;
    return cc_file_temporary(&stream, err) &&
           import_archive(scope, before, "before", stream, err) &&
           import_archive(scope, after, "after", stream, err) && cc_file_rewind(stream, err) &&
           cc_git_run(git,
                      (const char *[]){"-c", "core.compression=0", "fast-import", "--quiet", NULL},
                      stream, -1, err) &&
           check_result(git, scope, err) &&
           cc_git_run(git,
                      (const char *[]){"diff-tree", "--patch", "--binary", "before", "after", NULL},
                      -1, patch, err) &&
           cc_git_ask(git,
                      (const char *[]){"diff-tree", "-r", "--stat=100", "--summary", "before",
                                       "after", NULL},
                      (cc_bytes){0}, summary, err);
}
