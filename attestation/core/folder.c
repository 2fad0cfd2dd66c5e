#include "attestation/core/folder.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "attestation/core/verifier.h"
#include "common/file.h"
#include "common/io.h"

#define FOLDER_DEPTH_MAX 8
#define FOLDER_ENTRIES_MAX 4096
#define ENCLOSED_SIZE_MAX (2 * CC_INPUT_MAX)
#define COLLATERAL_FOLDER "collateral"
#define COLLATERAL_FILE "collateral.json"

/* The names in a folder, sorted, but for hidden ones. */
typedef struct {
    struct dirent **entries;
    int count;
} listing;

static void listing_drop(listing *list) {
    for (int i = 0; i < list->count; i++) {
        free(list->entries[i]);
    }
    free(list->entries);
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static bool list_folder(const char *path, listing *out, cc_error *err) {
    out->count = scandir(path, &out->entries, is_visible, alphasort);
    return out->count >= 0 || CC_FAIL_ERRNO(err, "cannot read %s", path);
}

static bool visit_file(const cc_collateral_walk *walk, const char *path, cc_error *err) {
    CC_AUTO(cc_buffer) bytes = {0};
    return cc_file_read(path, CC_INPUT_MAX, &bytes, err) &&
           (walk->visit(walk->context, cc_buffer_bytes(&bytes), err) ||
            CC_FAIL_CONTEXT(err, "%s", path));
}

/* NOLINTNEXTLINE(misc-no-recursion): FOLDER_DEPTH_MAX bounds it. */
static bool visit_tree(const cc_collateral_walk *walk, const char *folder, int depth, int *seen,
                       cc_error *err) {
    CC_AUTO(listing) list = {0};
    if (!list_folder(folder, &list, err)) {
        return false;
    }
    *seen += list.count;
    if (depth > FOLDER_DEPTH_MAX || *seen > FOLDER_ENTRIES_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s: a collateral folder may have %d levels and %d files",
                       folder, FOLDER_DEPTH_MAX, FOLDER_ENTRIES_MAX);
    }
    for (int i = 0; i < list.count; i++) {
        cc_path path;
        struct stat status;
        if (!cc_path_format(&path, err, "%s/%s", folder, list.entries[i]->d_name)) {
            return false;
        }
        if (stat(path.text, &status) != 0) {
            return CC_FAIL_ERRNO(err, "cannot read %s", path.text);
        }
        if (S_ISDIR(status.st_mode) && !visit_tree(walk, path.text, depth + 1, seen, err)) {
            return false;
        }
        if (S_ISREG(status.st_mode) && (size_t)status.st_size <= CC_INPUT_MAX &&
            !visit_file(walk, path.text, err) && err->code != CC_ERR_NOT_FOUND) {
            return false;
        }
    }
    return true;
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool cc_collateral_walk_path(const cc_collateral_walk *walk, const char *path, cc_error *err) {
    int seen = 0;
    return is_folder(path) ? visit_tree(walk, path, 1, &seen, err) : visit_file(walk, path, err);
}

bool cc_collateral_walk_evidence(const cc_collateral_walk *walk, const char *evidence,
                                 cc_error *err) {
    static const char *const names[] = {COLLATERAL_FOLDER, COLLATERAL_FILE};
    for (size_t i = 0; i < CC_COUNT(names) && strcmp(evidence, "-") != 0; i++) {
        cc_path path;
        struct stat status;
        if (!cc_path_format(&path, err, "%s/%s", evidence, names[i])) {
            return false;
        }
        /* A user may name a pipe, but one in a folder that was sent would never end. */
        if (stat(path.text, &status) == 0 && (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) &&
            !cc_collateral_walk_path(walk, path.text, err)) {
            return false;
        }
    }
    return true;
}

static bool add_to_pool(void *pool, cc_bytes bytes, cc_error *err) {
    return cc_pool_add(pool, bytes, err);
}

bool cc_pool_load(cc_pool *pool, const char *path, cc_error *err) {
    return cc_collateral_walk_path(&(cc_collateral_walk){add_to_pool, pool}, path, err);
}

static bool load_entry(cc_request *request, const char *folder, const char *name, cc_error *err) {
    cc_path path;
    struct stat status;
    if (!cc_path_format(&path, err, "%s/%s", folder, name)) {
        return false;
    }
    /* A case.json is the answer that a test expects. */
    if (strcmp(name, "case.json") == 0 || strcmp(name, COLLATERAL_FILE) == 0 ||
        stat(path.text, &status) != 0 || !S_ISREG(status.st_mode)) {
        return true;
    }
    if (request->evidence.len == 0 &&
        (strcmp(name, "evidence.bin") == 0 || strcmp(name, "token.json") == 0)) {
        return cc_file_read(path.text, CC_INPUT_MAX, &request->evidence, err);
    }
    CC_AUTO(cc_buffer) bytes = {0};
    return cc_file_read(path.text, CC_INPUT_MAX, &bytes, err) &&
           cc_request_add_part(request, name, bytes.data, bytes.len, err);
}

static bool load_parts(cc_request *request, const char *folder, cc_error *err) {
    CC_AUTO(listing) list = {0};
    bool ok = list_folder(folder, &list, err);
    for (int i = 0; ok && i < list.count; i++) {
        ok = load_entry(request, folder, list.entries[i]->d_name, err);
    }
    return ok;
}

static bool load_evidence(cc_request *request, const char *path, cc_error *err) {
    if (strcmp(path, "-") == 0) {
        return cc_io_read_all(STDIN_FILENO, CC_INPUT_MAX, CC_NEVER, &request->evidence, err) ||
               CC_FAIL_CONTEXT(err, "standard input");
    }
    return is_folder(path) ? load_parts(request, path, err)
                           : cc_file_read(path, CC_INPUT_MAX, &request->evidence, err);
}

typedef struct {
    cc_pool *pool;
    size_t size;
} enclosure;

/* Links would let a small folder name one large file thousands of times. */
static bool add_enclosed(void *context, cc_bytes bytes, cc_error *err) {
    enclosure *enclosed = context;
    enclosed->size += bytes.len;
    if (enclosed->size > ENCLOSED_SIZE_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the collateral in the evidence's folder is over %zu MiB",
                       ENCLOSED_SIZE_MAX >> 20);
    }
    return cc_pool_add(enclosed->pool, bytes, err);
}

bool cc_request_load(const char *path, cc_request **out, cc_error *err) {
    CC_AUTO(cc_request) *request = NULL;
    if (!cc_request_new(NULL, 0, &request, err) || !load_evidence(request, path, err) ||
        !cc_collateral_walk_evidence(
            &(cc_collateral_walk){add_enclosed, &(enclosure){.pool = request->enclosed}}, path,
            err)) {
        return false;
    }
    *out = CC_MOVE(request);
    return true;
}
