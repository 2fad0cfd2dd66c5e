#include "host/image/unpack/tree.h"

#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

#define MAX_LINKS 40   /* As in Linux. */
#define MAX_STEPS 1024 /* Components in one look-up, those of links included. */

typedef struct node {
    const char *name;
    cc_inode *inode;
    struct node *parent; /* The root is its own. */
    void *entries;       /* A tsearch() tree of nodes. */
    unsigned depth;
    size_t path_len;
    unsigned layer;       /* The last that put something here or below. */
    unsigned swept_layer; /* The last that removed all earlier ones from below. */
    struct node *next_in_tree;
    struct node *next_in_list;
} node;

typedef struct block {
    struct block *next;
    max_align_t data[];
} block;

struct cc_tree {
    node root;
    cc_inode plain_folder;
    unsigned layer;
    node *nodes; /* With those that were removed. */
    size_t node_count;
    block *blocks;
    size_t memory;
};

bool cc_tree_new(cc_tree **out, cc_error *err) {
    cc_tree *tree = calloc(1, sizeof *tree);
    if (tree == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    tree->plain_folder.mode = S_IFDIR | 0755;
    tree->root = (node){.name = "", .inode = &tree->plain_folder, .parent = &tree->root};
    tree->nodes = &tree->root;
    *out = tree;
    return true;
}

static void keep_node(void *entry) {
    (void)entry;
}

void cc_tree_free(cc_tree *tree) {
    if (tree == NULL) {
        return;
    }
    for (node *each = tree->nodes; each != NULL; each = each->next_in_tree) {
        tdestroy(each->entries, keep_node);
    }
    while (tree->blocks != NULL) {
        block *next = tree->blocks->next;
        free(tree->blocks);
        tree->blocks = next;
    }
    free(tree);
}

void *cc_tree_allocate(cc_tree *tree, size_t size, cc_error *err) {
    if (size > CC_TREE_MAX_MEMORY || tree->memory + sizeof(block) + size > CC_TREE_MAX_MEMORY) {
        cc_error_set(err, CC_ERR_LIMIT, "the image's names and attributes take over %zu MiB",
                     CC_TREE_MAX_MEMORY >> 20);
        return NULL;
    }
    block *made = calloc(1, sizeof *made + size);
    if (made == NULL) {
        (void)CC_FAIL_MEMORY(err);
        return NULL;
    }
    tree->memory += sizeof *made + size;
    made->next = tree->blocks;
    tree->blocks = made;
    return made->data;
}

void *cc_tree_copy(cc_tree *tree, cc_bytes bytes, cc_error *err) {
    void *copy = cc_tree_allocate(tree, bytes.len + 1, err);
    return copy != NULL && bytes.len > 0 ? memcpy(copy, bytes.data, bytes.len) : copy;
}

void cc_tree_begin_layer(cc_tree *tree) {
    tree->layer++;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const node *)a)->name, ((const node *)b)->name);
}

static node *entry_of(node *folder, const char *name) {
    node **found = tfind(&(node){.name = name}, &folder->entries, compare_names);
    return found != NULL ? *found : NULL;
}

static void detach(node *entry) {
    (void)tdelete(entry, &entry->parent->entries, compare_names);
}

static void list_entry(const void *slot, VISIT order, void *context) {
    node ***end = context;
    if (order == postorder || order == leaf) {
        **end = *(node *const *)slot;
        *end = &(**end)->next_in_list;
    }
}

/* The first of a folder's entries, chained in order. */
static node *list_entries(node *folder) {
    node *first = NULL;
    node **end = &first;
    twalk_r(folder->entries, list_entry, &end);
    *end = NULL;
    return first;
}

static void claim_for_layer(const cc_tree *tree, node *entry) {
    for (; entry->layer != tree->layer; entry = entry->parent) {
        entry->layer = tree->layer;
    }
}

static node *add_entry(cc_tree *tree, node *folder, const char *name, cc_inode *inode,
                       cc_error *err) {
    size_t path_len = folder->path_len + 1 + strlen(name);
    if (tree->node_count == CC_TREE_MAX_NODES) {
        cc_error_set(err, CC_ERR_LIMIT, "the image has over %d files", CC_TREE_MAX_NODES);
        return NULL;
    }
    if (folder->depth == CC_TREE_MAX_DEPTH || path_len >= PATH_MAX) {
        cc_error_set(err, CC_ERR_LIMIT, "the path is over %d folders deep or %d bytes long",
                     CC_TREE_MAX_DEPTH, PATH_MAX - 1);
        return NULL;
    }
    node *entry = cc_tree_allocate(tree, sizeof *entry, err);
    const char *copy = entry != NULL ? cc_tree_copy(tree, cc_bytes_of_text(name), err) : NULL;
    if (copy == NULL) {
        return NULL;
    }
    *entry = (node){.name = copy,
                    .inode = inode,
                    .parent = folder,
                    .depth = folder->depth + 1,
                    .path_len = path_len,
                    .next_in_tree = tree->nodes};
    tree->nodes = entry;
    tree->node_count++;
    if (tsearch(entry, &folder->entries, compare_names) == NULL) {
        (void)CC_FAIL_MEMORY(err);
        return NULL;
    }
    claim_for_layer(tree, entry);
    return entry;
}

/* A look-up under way: what is left of the path, and of each link that it has entered. */
typedef struct {
    const char *rest[MAX_LINKS + 1];
    size_t top;
    unsigned links;
    unsigned steps;
    char name[NAME_MAX + 1];
} lookup;

static bool has_more(lookup *state) {
    for (;; state->top--) {
        const char **rest = &state->rest[state->top];
        *rest += strspn(*rest, "/");
        if (**rest != '\0' || state->top == 0) {
            return **rest != '\0';
        }
    }
}

static bool take_name(lookup *state, cc_error *err) {
    const char **rest = &state->rest[state->top];
    size_t len = strcspn(*rest, "/");
    if (len > NAME_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a name is over %d bytes long", NAME_MAX);
    }
    memcpy(state->name, *rest, len);
    state->name[len] = '\0';
    *rest += len;
    return ++state->steps <= MAX_STEPS ||
           CC_FAIL(err, CC_ERR_LIMIT, "the path has over %d components", MAX_STEPS);
}

static node *step(cc_tree *tree, node *folder, const char *name, bool make, cc_error *err) {
    if (!S_ISDIR(folder->inode->mode)) {
        cc_error_set(err, CC_ERR_MALFORMED, "%s is not a folder", folder->name);
        return NULL;
    }
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
        return name[1] == '\0' ? folder : folder->parent;
    }
    node *entry = entry_of(folder, name);
    if (entry == NULL && make) {
        return add_entry(tree, folder, name, &tree->plain_folder, err);
    }
    if (entry == NULL) {
        cc_error_set(err, CC_ERR_NOT_FOUND, "there is no %s", name);
    }
    return entry;
}

/* With `make`, whatever is missing becomes a folder. */
static node *resolve(cc_tree *tree, const char *path, bool follow, bool make, cc_error *err) {
    lookup state = {.rest = {path}};
    node *at = &tree->root;
    while (has_more(&state)) {
        node *next = take_name(&state, err) ? step(tree, at, state.name, make, err) : NULL;
        if (next == NULL) {
            return NULL;
        }
        if (!S_ISLNK(next->inode->mode) || (!follow && !has_more(&state))) {
            at = next;
        } else if (++state.links > MAX_LINKS) {
            cc_error_set(err, CC_ERR_LIMIT, "the path goes through over %d links", MAX_LINKS);
            return NULL;
        } else {
            state.rest[++state.top] = next->inode->target;
            at = next->inode->target[0] == '/' ? &tree->root : at;
        }
    }
    return at;
}

static node *make_folder(cc_tree *tree, const char *path, cc_error *err) {
    node *found = resolve(tree, path, true, true, err);
    return found != NULL ? step(tree, found, ".", false, err) : NULL;
}

bool cc_tree_make_folder(cc_tree *tree, const char *path, cc_error *err) {
    return make_folder(tree, path, err) != NULL;
}

bool cc_tree_put(cc_tree *tree, const char *path, cc_inode *inode, cc_error *err) {
    const char *slash = strrchr(path, '/');
    const char *name = slash != NULL ? slash + 1 : path;
    if (name[0] == '\0' || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
        strlen(name) > NAME_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the path does not end in a name of 1 to %d bytes",
                       NAME_MAX);
    }
    CC_AUTO_FREE char *parent = strndup(path, (size_t)(name - path));
    if (parent == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    node *folder = make_folder(tree, parent, err);
    if (folder == NULL) {
        return false;
    }
    node *old = entry_of(folder, name);
    if (old != NULL && S_ISDIR(old->inode->mode) && S_ISDIR(inode->mode)) {
        old->inode = inode;
        claim_for_layer(tree, old);
        return true;
    }
    if (old != NULL) {
        detach(old);
    }
    return add_entry(tree, folder, name, inode, err) != NULL;
}

cc_inode *cc_tree_find(cc_tree *tree, const char *path, bool follow) {
    cc_error ignored;
    const node *found = resolve(tree, path, follow, false, &ignored);
    return found != NULL ? found->inode : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than CC_TREE_MAX_DEPTH. */

/* A whiteout may come after entries of its own layer, which it must not hide. */
static void sweep(const cc_tree *tree, node *folder) {
    if (folder->swept_layer == tree->layer) {
        return;
    }
    folder->swept_layer = tree->layer;
    for (node *entry = list_entries(folder); entry != NULL; entry = entry->next_in_list) {
        if (entry->layer == tree->layer) {
            sweep(tree, entry);
        } else {
            detach(entry);
        }
    }
}

static bool walk(node *folder, char path[PATH_MAX], cc_tree_visitor *visit, void *context,
                 cc_error *err) {
    for (node *entry = list_entries(folder); entry != NULL; entry = entry->next_in_list) {
        (void)snprintf(path + folder->path_len, PATH_MAX - folder->path_len, "/%s", entry->name);
        if (!visit(context, path + 1, entry->inode, err) ||
            !walk(entry, path, visit, context, err)) {
            return false;
        }
    }
    return true;
}

/* NOLINTEND(misc-no-recursion) */

void cc_tree_hide(cc_tree *tree, const char *folder, const char *name) {
    cc_error ignored;
    node *found = resolve(tree, folder, true, false, &ignored);
    if (found != NULL && name != NULL) {
        found = entry_of(found, name);
    }
    if (found != NULL && (name == NULL || found->layer == tree->layer)) {
        sweep(tree, found);
    } else if (found != NULL) {
        detach(found);
    }
}

bool cc_tree_walk(cc_tree *tree, cc_tree_visitor *visit, void *context, cc_error *err) {
    char path[PATH_MAX];
    return walk(&tree->root, path, visit, context, err);
}
