#include "guest-init/supervisor/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "guest-init/supervisor/entry.h"
#include "guest-init/supervisor/folder.h"

#define BATCH_SIZE ((size_t)32 << 10)

static bool answer_entry(cc_job *job, int folder, const char *path, cc_error *err) {
    json_t *entry = NULL;
    return cc_entry_describe(job, folder, path, &entry, err) &&
           cc_job_queue(job, CC_CALL_RESULT, entry, err);
}

/* For a call that asks whether something is there: nothing is, below a file. */
static bool find_parent(cc_job *job, int *out, cc_error *err) {
    if (cc_job_open_parent(job, job->path.text, false, out, err)) {
        return true;
    }
    err->code = errno == ENOTDIR ? CC_ERR_NOT_FOUND : err->code;
    return false;
}

bool cc_files_stat(cc_job *job, cc_error *err) {
    CC_AUTO_CLOSE int folder = -1;
    return find_parent(job, &folder, err) && answer_entry(job, folder, job->path.text, err);
}

typedef struct {
    cc_job *job;
    json_int_t depth;
} listing;

static bool list_one(void *context, int folder, const char *path, bool is_folder, cc_error *err) {
    const listing *self = context;
    cc_job *job = self->job;
    json_t *entry = NULL;
    if (!cc_entry_describe(job, folder, path, &entry, err)) {
        return err->code == CC_ERR_NOT_FOUND; /* It has gone meanwhile. */
    }
    if (!cc_job_queue(job, CC_CALL_ITEM, entry, err) ||
        (job->outbound.len >= BATCH_SIZE && !cc_job_flush(job, err))) {
        return false;
    }
    CC_AUTO_CLOSE int inner = is_folder && self->depth > 1 ? cc_folder_enter(folder, path) : -1;
    return inner < 0 ||
           cc_folder_each(job, inner, path, list_one, &(listing){job, self->depth - 1}, err);
}

bool cc_files_list(cc_job *job, cc_error *err) {
    listing self = {job, json_integer_value(json_object_get(job->request, "depth"))};
    CC_AUTO_CLOSE int folder = cc_job_open(AT_FDCWD, job->path.text, O_PATH | O_DIRECTORY);
    if (folder < 0) {
        return CC_JOB_FAIL(job, err, "list", job->path.text);
    }
    return cc_job_queue(job, CC_CALL_RESULT, json_object(), err) &&
           cc_folder_each(job, folder, job->path.text, list_one, &self, err) &&
           cc_job_queue(job, CC_CALL_END, NULL, err);
}

bool cc_files_make_folder(cc_job *job, cc_error *err) {
    const char *path = job->path.text;
    CC_AUTO_CLOSE int folder = -1;
    if (!cc_job_open_parent(job, path, true, &folder, err)) {
        return false;
    }
    if (mkdirat(folder, cc_path_leaf(path), 0755) != 0) {
        int cause = errno;
        CC_AUTO_CLOSE int existing = cc_job_open(folder, cc_path_leaf(path), O_PATH | O_DIRECTORY);
        errno = cause == EEXIST && existing < 0 ? ENOTDIR : cause;
        return CC_JOB_FAIL(job, err, "make the folder", path);
    }
    return fchownat(folder, cc_path_leaf(path), job->account.uid, job->account.gid,
                    AT_SYMLINK_NOFOLLOW) == 0
               ? answer_entry(job, folder, path, err)
               : CC_JOB_FAIL(job, err, "set the owner of", path);
}

bool cc_files_move(cc_job *job, cc_error *err) {
    const char *source = job->path.text;
    const char *named = NULL;
    cc_path target;
    CC_AUTO_CLOSE int from = -1;
    CC_AUTO_CLOSE int to = -1;
    CC_AUTO(json_t) *found = NULL;
    if (!cc_json_unpack(job->request, "the request", err, "{s:s}", "to", &named) ||
        !cc_account_path(&job->account, job->account.home.text, named, &target, err) ||
        !find_parent(job, &from, err) || !cc_entry_describe(job, from, source, &found, err) ||
        !cc_job_open_parent(job, target.text, true, &to, err)) {
        return false;
    }
    return renameat(from, cc_path_leaf(source), to, cc_path_leaf(target.text)) == 0
               ? answer_entry(job, to, target.text, err)
               : CC_JOB_FAIL(job, err, "move", source);
}

static bool remove_one(void *job, int folder, const char *path, bool is_folder, cc_error *err) {
    const char *name = cc_path_leaf(path);
    /* First as it is: that refuses a mount point before anything in it is lost. */
    if (unlinkat(folder, name, is_folder ? AT_REMOVEDIR : 0) == 0 || errno == ENOENT) {
        return true;
    }
    if (errno != ENOTEMPTY) {
        return CC_JOB_FAIL(job, err, "remove", path);
    }
    CC_AUTO_CLOSE int inner = cc_folder_enter(folder, path);
    return (inner < 0 || cc_folder_each(job, inner, path, remove_one, job, err)) &&
           (unlinkat(folder, name, AT_REMOVEDIR) == 0 || CC_JOB_FAIL(job, err, "remove", path));
}

bool cc_files_remove(cc_job *job, cc_error *err) {
    const char *path = job->path.text;
    CC_AUTO_CLOSE int folder = -1;
    if (strcmp(path, "/") == 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "the root folder cannot be removed");
    }
    if (find_parent(job, &folder, err)) {
        CC_AUTO_CLOSE int inner = cc_folder_enter(folder, path);
        if (!remove_one(job, folder, path, inner >= 0, err)) {
            return false;
        }
    } else if (err->code != CC_ERR_NOT_FOUND) {
        return false;
    }
    return cc_job_queue(job, CC_CALL_RESULT, json_object(), err);
}
