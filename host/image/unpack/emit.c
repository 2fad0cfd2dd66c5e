#include "host/image/unpack/emit.h"

#include "host/image/tar.h"

typedef struct {
    cc_tree *tree;
    const cc_spool *spool;
    cc_archive *writer;
    cc_reporter *reporter;
    uint64_t total;
    uint64_t done;
} emission;

static bool fail(const emission *self, cc_error *err) {
    return CC_FAIL(err, CC_ERR_UNAVAILABLE, "cannot pass the files on: %s",
                   cc_tar_problem(self->writer));
}

/* Picks the name under which each file's contents go. */
static bool survey(void *context, const char *path, cc_inode *inode, cc_error *err) {
    emission *self = context;
    if (!S_ISREG(inode->mode) || inode->first_path != NULL) {
        return true;
    }
    self->total += inode->contents.size;
    inode->first_path = cc_tree_copy(self->tree, cc_bytes_of_text(path), err);
    return inode->first_path != NULL;
}

static bool write_contents(emission *self, cc_extent rest, cc_error *err) {
    uint8_t room[CC_SPOOL_PIECE];
    while (rest.size > 0) {
        cc_bytes piece;
        if (!cc_spool_read(self->spool, &rest, room, &piece, err)) {
            return false;
        }
        if (archive_write_data(self->writer, piece.data, piece.len) != (la_ssize_t)piece.len) {
            return fail(self, err);
        }
        self->done += piece.len;
        cc_report_progress(self->reporter, CC_STAGE_PACK, self->done, self->total);
    }
    return true;
}

static bool write_entry(void *context, const char *path, cc_inode *inode, cc_error *err) {
    emission *self = context;
    mode_t mode = inode->mode;
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode)) {
        return true;
    }
    CC_AUTO(cc_archive_entry) *entry = archive_entry_new();
    if (entry == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    bool is_link = S_ISREG(mode) &&
                   !cc_bytes_equal(cc_bytes_of_text(path), cc_bytes_of_text(inode->first_path));
    cc_extent contents = is_link ? (cc_extent){0} : inode->contents;
    archive_entry_copy_pathname(entry, path);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_uid(entry, inode->uid);
    archive_entry_set_gid(entry, inode->gid);
    archive_entry_set_mtime(entry, inode->mtime, 0);
    archive_entry_set_size(entry, (la_int64_t)contents.size);
    if (is_link) {
        archive_entry_copy_hardlink(entry, inode->first_path);
    } else if (S_ISLNK(mode)) {
        archive_entry_copy_symlink(entry, inode->target);
    }
    for (const cc_xattr *each = inode->xattrs; each != NULL && !is_link; each = each->next) {
        archive_entry_xattr_add_entry(entry, each->name, each->value.data, each->value.len);
    }
    return (archive_write_header(self->writer, entry) == ARCHIVE_OK || fail(self, err)) &&
           write_contents(self, contents, err);
}

bool cc_tree_emit(cc_tree *tree, const cc_spool *spool, int fd, cc_reporter *reporter,
                  cc_error *err) {
    CC_AUTO(cc_archive) *writer = NULL;
    if (!cc_tar_writer_new(fd, &writer, err)) {
        return false;
    }
    emission self = {.tree = tree, .spool = spool, .writer = writer, .reporter = reporter};
    return cc_tree_walk(tree, survey, &self, err) && cc_tree_walk(tree, write_entry, &self, err) &&
           (archive_write_close(writer) == ARCHIVE_OK || fail(&self, err));
}
