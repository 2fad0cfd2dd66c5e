#include "guest-init/supervisor/job.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/io.h"
#include "guest-init/supervisor/call.h"

static bool begin(cc_job *job, cc_error *err) {
    if (!cc_account_choose(job->request, &job->account, err)) {
        job->reason = CC_REASON_NO_USER;
        return false;
    }
    const char *path = NULL;
    return cc_json_unpack(job->request, "the request", err, "{s:s}", "path", &path) &&
           cc_account_path(&job->account, job->account.home.text, path, &job->path, err);
}

void cc_job_run(cc_work *work, json_t *request) {
    cc_job job = {.request = request, .stream = CC_JOB_STREAM_FD, .names = json_object()};
    cc_error err;
    (void)umask(022);
    if ((begin(&job, &err) && work(&job, &err)) ||
        cc_job_queue(&job, CC_CALL_ERROR, cc_call_error(&err, job.reason), &err)) {
        (void)!cc_job_flush(&job, &err);
    }
}

bool cc_job_queue(cc_job *job, cc_call_type type, json_t *payload, cc_error *err) {
    CC_AUTO(json_t) *owned = payload;
    return type == CC_CALL_END ? cc_frame_append(&job->outbound, type, (cc_bytes){0}, err)
                               : cc_frame_append_json(&job->outbound, (uint8_t)type, owned, err);
}

bool cc_job_flush(cc_job *job, cc_error *err) {
    bool sent = cc_io_write_all(job->stream, cc_buffer_bytes(&job->outbound), CC_NEVER, err);
    cc_buffer_set_len(&job->outbound, 0);
    return sent;
}

void cc_job_set_error(cc_job *job, const char *verb, const char *path, cc_error *err) {
    static const struct {
        int number;
        cc_code code;
        const char *reason;
    } causes[] = {
        {ENOENT, CC_ERR_NOT_FOUND, NULL},
        {ENOTDIR, CC_ERR_USAGE, NULL},
        {EISDIR, CC_ERR_USAGE, NULL},
        {EINVAL, CC_ERR_USAGE, NULL},
        {ELOOP, CC_ERR_USAGE, NULL},
        {ENAMETOOLONG, CC_ERR_USAGE, NULL},
        {EXDEV, CC_ERR_USAGE, NULL},
        {EEXIST, CC_ERR_CONFLICT, CC_REASON_EXISTS},
        {ENOTEMPTY, CC_ERR_CONFLICT, CC_REASON_EXISTS},
        {EACCES, CC_ERR_USAGE, CC_REASON_DENIED},
        {EPERM, CC_ERR_USAGE, CC_REASON_DENIED},
        {EROFS, CC_ERR_USAGE, CC_REASON_DENIED},
        {EBUSY, CC_ERR_USAGE, CC_REASON_DENIED},
        {ENOSPC, CC_ERR_LIMIT, CC_REASON_NO_SPACE},
        {EDQUOT, CC_ERR_LIMIT, CC_REASON_NO_SPACE},
    };
    int number = errno;
    cc_error_set(err, CC_ERR_SYSTEM, "cannot %s %.300s: %s", verb, path,
                 number == ELOOP ? "a loop of links, or a magic link of /proc" : strerror(number));
    for (size_t i = 0; i < CC_COUNT(causes); i++) {
        if (causes[i].number == number) {
            err->code = causes[i].code;
            job->reason = causes[i].reason;
        }
    }
}

int cc_job_open(int folder, const char *path, int flags) {
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC,
                           .mode = (flags & O_CREAT) != 0 ? 0644 : 0,
                           .resolve = RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

const char *cc_path_leaf(const char *path) {
    const char *leaf = strrchr(path, '/') + 1;
    return leaf[0] == '\0' ? "." : leaf;
}

/* Replaces *folder with its subfolder `name`. */
static bool descend(const cc_job *job, int *folder, const char *name, bool create) {
    int next = cc_job_open(*folder, name, O_PATH | O_DIRECTORY);
    if (next < 0 && errno == ENOENT && create) {
        /* Another call may be making the same folder. */
        if (mkdirat(*folder, name, 0755) == 0 ? fchownat(*folder, name, job->account.uid,
                                                         job->account.gid, AT_SYMLINK_NOFOLLOW) == 0
                                              : errno == EEXIST) {
            next = cc_job_open(*folder, name, O_PATH | O_DIRECTORY);
        }
    }
    cc_close(folder);
    *folder = next;
    return next >= 0;
}

bool cc_job_open_parent(cc_job *job, const char *path, bool create, int *out, cc_error *err) {
    CC_AUTO_CLOSE int folder = cc_job_open(AT_FDCWD, "/", O_PATH | O_DIRECTORY);
    char *rest = strdupa(path + 1);
    for (const char *name = strsep(&rest, "/"); rest != NULL; name = strsep(&rest, "/")) {
        if (!descend(job, &folder, name, create)) {
            return CC_JOB_FAIL(job, err, create ? "make the folder of" : "find", path);
        }
    }
    *out = CC_MOVE_FD(folder);
    return true;
}
