#include "host/image/unpack/unpack.h"

#include "common/io.h"
#include "host/image/description.h"
#include "host/image/unpack/bundle.h"
#include "host/image/unpack/emit.h"
#include "host/image/unpack/layer.h"

#define HOSTS "127.0.0.1 localhost\n::1 localhost\n"

typedef struct {
    int fd;
    uint8_t room[CC_SPOOL_PIECE];
} source_reader;

static bool read_source(void *context, cc_bytes *piece, cc_error *err) {
    source_reader *self = context;
    piece->data = self->room;
    return cc_io_read_some(self->fd, self->room, sizeof self->room, CC_NEVER, &piece->len, err);
}

/* A decompressor stops at the end of its own data, and the parent may have more to write. */
static bool read_files(int fd, const cc_bundle *bundle, cc_error *err) {
    source_reader reader = {.fd = fd};
    cc_layer layer = {.read = read_source, .context = &reader};
    cc_budget budget = {.limit = bundle->max_size};
    bool going = cc_layer_apply(&layer, bundle->files, bundle->spool, &budget, err);
    for (cc_bytes piece = {.len = 1}; going && piece.len > 0;) {
        going = read_source(&reader, &piece, err);
    }
    return going;
}

static bool count(void *context, const char *path, cc_inode *inode, cc_error *err) {
    (void)path;
    (void)err;
    *(size_t *)context += S_ISREG(inode->mode);
    return true;
}

static bool check_has_files(cc_tree *root, cc_error *err) {
    size_t files = 0;
    return cc_tree_walk(root, count, &files, err) &&
           (files > 0 || CC_FAIL(err, CC_ERR_MALFORMED, "it holds no files"));
}

static bool put(cc_tree *root, const char *path, cc_inode inode, cc_error *err) {
    cc_inode *copy = cc_tree_copy(root, CC_BYTES_OF(inode), err);
    return copy != NULL && cc_tree_put(root, path, copy, err);
}

/* The guest mounts on these, so each must be a folder itself, not a link to one. */
static bool add_mount_points(cc_tree *root, cc_error *err) {
    static const char *const folders[] = {"/.cc", "/dev", "/proc", "/sys"};
    for (size_t i = 0; i < CC_COUNT(folders); i++) {
        const cc_inode *found = cc_tree_find(root, folders[i], false);
        if ((found == NULL || !S_ISDIR(found->mode)) &&
            !put(root, folders[i], (cc_inode){.mode = S_IFDIR | 0755}, err)) {
            return false;
        }
    }
    return true;
}

/* What images count on a container engine to provide. */
static bool add_basics(cc_tree *root, cc_spool *spool, const char *workdir, cc_error *err) {
    const cc_inode *hosts = cc_tree_find(root, "/etc/hosts", true);
    cc_inode our_hosts = {.mode = S_IFREG | 0644, .contents = {spool->size, sizeof HOSTS - 1}};
    if ((hosts == NULL || hosts->contents.size == 0) &&
        (!cc_spool_append(spool, cc_bytes_of_text(HOSTS), err) ||
         !put(root, "/etc/hosts", our_hosts, err))) {
        return CC_FAIL_CONTEXT(err, "/etc/hosts");
    }
    return (cc_tree_find(root, "/tmp", false) != NULL ||
            put(root, "/tmp", (cc_inode){.mode = S_IFDIR | 01777}, err)) &&
           (cc_tree_make_folder(root, workdir, err) || CC_FAIL_CONTEXT(err, "WORKDIR"));
}

static bool configure(json_t *config, json_t *overrides, cc_error *err) {
    return (json_object_update_recursive(config, overrides) == 0 || CC_FAIL_MEMORY(err)) &&
           cc_image_config_check(config, err);
}

bool cc_unpack(const cc_unpack_files *files, json_t *options, json_t **config, cc_error *err) {
    CC_AUTO(cc_tree) *archived = NULL;
    CC_AUTO(cc_tree) *merged = NULL;
    cc_spool spool = {.fd = files->spool};
    cc_reporter reporter = {.fd = files->reports};
    cc_bundle bundle = {.spool = &spool, .reporter = &reporter};
    json_int_t max_size = 0;
    json_t *overrides = NULL;
    if (!cc_json_unpack(options, "the options", err, "{s:I,s?s,s:o!}", "max_size", &max_size, "ref",
                        &bundle.ref, "overrides", &overrides) ||
        !cc_tree_new(&archived, err) || !cc_tree_new(&merged, err)) {
        return false;
    }
    bundle.files = archived;
    bundle.max_size = (uint64_t)max_size;
    if (!read_files(files->source, &bundle, err)) {
        return false;
    }
    CC_AUTO(json_t) *found = NULL;
    cc_tree *root = cc_bundle_is_image(&bundle) ? merged : archived;
    if (root == archived && bundle.ref != NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "it is a root, with no images for --ref to choose from");
    }
    bool read = root == merged ? cc_bundle_merge(&bundle, merged, &found, err)
                               : cc_json_pack(&found, err, "{s:{},s:s,s:s}", "env", "user", "root",
                                              "workdir", "");
    if (!read || !configure(found, overrides, err) || !check_has_files(root, err) ||
        !add_mount_points(root, err) ||
        !add_basics(root, &spool, json_string_value(json_object_get(found, "workdir")), err) ||
        !cc_tree_emit(root, &spool, files->root, &reporter, err)) {
        return false;
    }
    *config = CC_MOVE(found);
    return true;
}
