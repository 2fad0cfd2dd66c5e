/* Reading evidence and collateral from files and folders. */
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "attestation/core/verifier.h"
#include "common/file.h"
#include "common/io.h"

#define FOLDER_DEPTH_MAX 8
#define FOLDER_ENTRIES_MAX 4096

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

static bool load_file(cc_pool *pool, const char *path, cc_error *err) {
    CC_AUTO(cc_buffer) bytes = {0};
    return cc_file_read(path, CC_INPUT_MAX, &bytes, err) &&
           (cc_pool_add(pool, cc_buffer_bytes(&bytes), err) || CC_FAIL_CONTEXT(err, "%s", path));
}

/* NOLINTNEXTLINE(misc-no-recursion): FOLDER_DEPTH_MAX bounds it. */
static bool load_tree(cc_pool *pool, const char *folder, int depth, int *seen, cc_error *err) {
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
        if (S_ISDIR(status.st_mode) && !load_tree(pool, path.text, depth + 1, seen, err)) {
            return false;
        }
        if (S_ISREG(status.st_mode) && (size_t)status.st_size <= CC_INPUT_MAX &&
            !load_file(pool, path.text, err) && err->code != CC_ERR_NOT_FOUND) {
            return false;
        }
    }
    return true;
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool cc_pool_load(cc_pool *pool, const char *path, cc_error *err) {
    int seen = 0;
    return is_folder(path) ? load_tree(pool, path, 1, &seen, err) : load_file(pool, path, err);
}

static bool load_entry(cc_request *request, const char *folder, const char *name, cc_error *err) {
    cc_path path;
    struct stat status;
    if (!cc_path_format(&path, err, "%s/%s", folder, name)) {
        return false;
    }
    if (strcmp(name, "collateral") == 0 || strcmp(name, "collateral.json") == 0) {
        return cc_pool_load(request->collateral, path.text, err);
    }
    /* A case.json is the answer that a test expects. */
    if (strcmp(name, "case.json") == 0 || stat(path.text, &status) != 0 ||
        !S_ISREG(status.st_mode)) {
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

bool cc_request_load(const char *path, cc_request **out, cc_error *err) {
    CC_AUTO(cc_request) *request = NULL;
    if (!cc_request_new(NULL, 0, &request, err) || !load_evidence(request, path, err)) {
        return false;
    }
    *out = CC_MOVE(request);
    return true;
}
