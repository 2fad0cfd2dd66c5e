#include "host/image/unpack/entry.h"

#include <string.h>
#include <sys/param.h>

#include "common/file.h"
#include "common/text.h"

/* The OCI image specification, layer.md, "Whiteouts". */
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

#define ID_MAX 65535 /* A workload has no higher user or group. */
#define ID_NOBODY 65534
#define XATTRS_MAX 128
#define XATTR_NAME_LEN_MAX 255
#define XATTR_VALUE_LEN_MAX 4096

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Writes "/a/b", or "" for the root. */
static bool normalise(const char *path, cc_path *out, cc_error *err) {
    size_t used = 0;
    for (size_t len = 0; path != NULL && *path != '\0'; path += len + strspn(path + len, "/")) {
        len = strcspn(path, "/");
        if (len == 2 && starts_with(path, "..")) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED, "a path in an image may not contain \"..\"");
        }
        if (used + 1 + len >= sizeof out->text) {
            return CC_FAIL(err, CC_ERR_LIMIT, "the path is over %d bytes long", PATH_MAX - 1);
        }
        if (len > 1 || (len == 1 && path[0] != '.')) {
            out->text[used++] = '/';
            memcpy(out->text + used, path, len);
            used += len;
        }
    }
    out->text[used] = '\0';
    return true;
}

/* Not overlayfs's own, which would steer the guest's mount; nor names that tar would escape. */
static bool is_kept_xattr(const char *name) {
    return strcmp(name, "security.capability") == 0 ||
           (starts_with(name, "user.") && !starts_with(name, "user.overlay.") &&
            strlen(name) > strlen("user.") && cc_text_is_printable(cc_bytes_of_text(name)) &&
            strpbrk(name, " %=") == NULL);
}

static bool add_xattr(cc_tree *tree, cc_inode *inode, const char *name, cc_bytes value,
                      cc_error *err) {
    if (strlen(name) > XATTR_NAME_LEN_MAX || value.len > XATTR_VALUE_LEN_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT,
                       "an extended attribute has a name of over %d bytes or a value of over %d",
                       XATTR_NAME_LEN_MAX, XATTR_VALUE_LEN_MAX);
    }
    cc_xattr **place = &inode->xattrs;
    while (*place != NULL && strcmp((*place)->name, name) < 0) {
        place = &(*place)->next;
    }
    if (*place != NULL && strcmp((*place)->name, name) == 0) {
        return true; /* bsdtar writes each in two notations. */
    }
    cc_xattr *xattr = cc_tree_allocate(tree, sizeof *xattr, err);
    if (xattr == NULL) {
        return false;
    }
    *xattr = (cc_xattr){.name = cc_tree_copy(tree, cc_bytes_of_text(name), err),
                        .value = {cc_tree_copy(tree, value, err), value.len},
                        .next = *place};
    *place = xattr;
    return xattr->name != NULL && xattr->value.data != NULL;
}

static bool copy_xattrs(cc_archive_entry *entry, cc_tree *tree, cc_inode *inode, cc_error *err) {
    if (archive_entry_xattr_reset(entry) > XATTRS_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "it has over %d extended attributes", XATTRS_MAX);
    }
    const char *name = NULL;
    const void *value = NULL;
    size_t len = 0;
    while (archive_entry_xattr_next(entry, &name, &value, &len) == ARCHIVE_OK) {
        if (is_kept_xattr(name) && !add_xattr(tree, inode, name, (cc_bytes){value, len}, err)) {
            return false;
        }
    }
    return true;
}

static bool copy_target(cc_archive_entry *entry, cc_tree *tree, cc_inode *inode, cc_error *err) {
    const char *target = archive_entry_symlink(entry);
    if (target == NULL || target[0] == '\0' || strlen(target) >= PATH_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a link's target must have 1 to %d bytes",
                       PATH_MAX - 1);
    }
    inode->mode = S_IFLNK | 0777;
    inode->target = cc_tree_copy(tree, cc_bytes_of_text(target), err);
    return inode->target != NULL;
}

static uint32_t id_of(la_int64_t id) {
    return id >= 0 && id <= ID_MAX ? (uint32_t)id : ID_NOBODY;
}

static bool put_new(cc_archive_entry *entry, cc_extent contents, const char *path, cc_tree *tree,
                    cc_error *err) {
    cc_inode *inode = cc_tree_allocate(tree, sizeof *inode, err);
    if (inode == NULL) {
        return false;
    }
    *inode = (cc_inode){.mode = archive_entry_mode(entry) & (S_IFMT | 07777),
                        .uid = id_of(archive_entry_uid(entry)),
                        .gid = id_of(archive_entry_gid(entry)),
                        .mtime = (uint32_t)MIN(MAX(archive_entry_mtime(entry), 0), UINT32_MAX),
                        .contents = contents};
    return (S_ISLNK(inode->mode) ? copy_target(entry, tree, inode, err)
                                 : copy_xattrs(entry, tree, inode, err)) &&
           cc_tree_put(tree, path, inode, err);
}

static bool put_hard_link(const char *target, const char *path, cc_tree *tree, cc_error *err) {
    cc_path clean;
    if (!normalise(target, &clean, err)) {
        return false;
    }
    cc_inode *inode = cc_tree_find(tree, clean.text, false);
    if (inode == NULL || S_ISDIR(inode->mode)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "it is a hard link to %.200s, which is not a file in the image", target);
    }
    return cc_tree_put(tree, path, inode, err);
}

bool cc_entry_apply(cc_archive_entry *entry, cc_extent contents, bool whiteouts, cc_tree *tree,
                    cc_error *err) {
    cc_path path;
    if (!normalise(archive_entry_pathname(entry), &path, err)) {
        return false;
    }
    char *slash = strrchr(path.text, '/');
    if (slash == NULL) {
        return true; /* The root is the same in every image. */
    }
    if (whiteouts && starts_with(slash + 1, WHITEOUT)) {
        *slash = '\0';
        cc_tree_hide(tree, path.text,
                     strcmp(slash + 1, OPAQUE) == 0 ? NULL : slash + 1 + strlen(WHITEOUT));
        return true;
    }
    const char *target = archive_entry_hardlink(entry);
    return target != NULL ? put_hard_link(target, path.text, tree, err)
                          : put_new(entry, contents, path.text, tree, err);
}
