/* Merging, without tar's checksums in the way. Each line is an entry: a letter for its type, its
 * path, and after a space a link's target. Any other line starts a layer. Whatever results must
 * be a tree in which each path leads to its own entry, through folders alone. */
#include <limits.h>
#include <string.h>

#include "host/image/unpack/entry.h"
#include "tests/fuzz/fuzz.h"

static void apply(cc_tree *tree, char *line) {
    const char *letter = strsep(&line, " ");
    if (letter[0] == '\0' || strchr("fdlh", letter[0]) == NULL) {
        cc_tree_begin_layer(tree);
        return;
    }
    CC_AUTO(cc_archive_entry) *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, letter + 1);
    archive_entry_set_filetype(entry, letter[0] == 'd'   ? AE_IFDIR
                                      : letter[0] == 'l' ? AE_IFLNK
                                                         : AE_IFREG);
    if (letter[0] == 'l') {
        archive_entry_copy_symlink(entry, line);
    } else if (letter[0] == 'h') {
        archive_entry_copy_hardlink(entry, line);
    }
    cc_error err;
    (void)!cc_entry_apply(entry, (cc_extent){0}, true, tree, &err);
}

static bool check(void *tree, const char *path, cc_inode *inode, cc_error *err) {
    (void)err;
    char parent[PATH_MAX + 2];
    (void)snprintf(parent, sizeof parent, "/%s/", path);
    if (strstr(parent, "/../") || strstr(parent, "/./") || strstr(parent, "//")) {
        return false;
    }
    *strrchr(parent, '/') = '\0';
    *strrchr(parent, '/') = '\0';
    const cc_inode *folder = cc_tree_find(tree, parent, false);
    return folder != NULL && S_ISDIR(folder->mode) && cc_tree_find(tree, path, false) == inode;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CC_AUTO_FREE char *text = strndup((const char *)data, size);
    CC_AUTO(cc_tree) *tree = NULL;
    cc_error err;
    if (!cc_tree_new(&tree, &err)) {
        abort();
    }
    cc_tree_begin_layer(tree);
    for (char *rest = text; rest != NULL;) {
        apply(tree, strsep(&rest, "\n"));
    }
    if (!cc_tree_walk(tree, check, tree, &err)) {
        abort();
    }
    return 0;
}
