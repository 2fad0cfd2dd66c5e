/* A file system in memory, without its files' contents. No path in it ever names a real file.
 * Paths start at the tree's root, and links resolve as they would in a chroot. */
#ifndef CC_IMAGE_TREE_H
#define CC_IMAGE_TREE_H

#include <sys/stat.h>

#include "host/image/unpack/spool.h"

#define CC_TREE_MAX_DEPTH 256
#define CC_TREE_MAX_NODES 1000000
#define CC_TREE_MAX_MEMORY ((size_t)512 << 20)

typedef struct cc_tree cc_tree;

typedef struct cc_xattr {
    const char *name;
    cc_bytes value;
    struct cc_xattr *next; /* In order of name. */
} cc_xattr;

/* Hard links share one. It and all that it points to come from cc_tree_allocate(). */
typedef struct {
    mode_t mode;
    uint32_t uid;
    uint32_t gid;
    uint32_t mtime;
    cc_extent contents;
    const char *target; /* Of a symbolic link. */
    cc_xattr *xattrs;
    const char *first_path; /* For the use of whoever walks the tree. */
} cc_inode;

CC_MUST_USE bool cc_tree_new(cc_tree **out, cc_error *err);
void cc_tree_free(cc_tree *tree);
CC_DEFINE_DROP(cc_tree, cc_tree_free)

/* Zeroed memory that lasts as long as the tree. NULL is a failure. */
void *cc_tree_allocate(cc_tree *tree, size_t size, cc_error *err);

/* The same, holding `bytes` and a NUL. */
void *cc_tree_copy(cc_tree *tree, cc_bytes bytes, cc_error *err);

/* What is put from now on belongs to a new layer. */
void cc_tree_begin_layer(cc_tree *tree);

/* Replaces whatever is at `path`; a folder put over a folder keeps its entries. Missing parents
 * are made. The root itself cannot be changed. */
CC_MUST_USE bool cc_tree_put(cc_tree *tree, const char *path, cc_inode *inode, cc_error *err);

/* Makes `path` lead to a folder, as `mkdir -p` does. */
CC_MUST_USE bool cc_tree_make_folder(cc_tree *tree, const char *path, cc_error *err);

/* NULL if there is nothing. `follow` is about the last component. */
cc_inode *cc_tree_find(cc_tree *tree, const char *path, bool follow);

/* Removes what earlier layers put at `name` in `folder`, or anywhere in it if `name` is NULL. */
void cc_tree_hide(cc_tree *tree, const char *folder, const char *name);

/* Visits all but the root, in order of name, each folder before its entries. */
typedef bool cc_tree_visitor(void *context, const char *path, cc_inode *inode, cc_error *err);
CC_MUST_USE bool cc_tree_walk(cc_tree *tree, cc_tree_visitor *visit, void *context, cc_error *err);

#endif
