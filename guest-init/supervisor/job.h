/* One file call, inside the child that serves it. Everything here may block.
 *
 * As with E2B, a call has the rights of the workload's root, and its user gives only the home
 * and the owner of what is created. The child's root is the workload's, so ".." and links cannot
 * lead out of that. The magic links of /proc might, and are refused. */
#ifndef CC_GUEST_SUPERVISOR_JOB_H
#define CC_GUEST_SUPERVISOR_JOB_H

#include "common/channel/call.h"
#include "guest-init/supervisor/account.h"

/* A worker's descriptors: its call's stream, and where a watcher is handed later ones. */
#define CC_JOB_STREAM_FD 1
#define CC_JOB_POLLS_FD 3

typedef struct {
    json_t *request;
    cc_account account;
    cc_path path; /* The request's "path", absolute and clean. */
    int stream;
    cc_buffer outbound;
    json_t *names;      /* Of the users and groups seen so far. */
    const char *reason; /* For the error frame: a CC_REASON, or NULL. */
} cc_job;

typedef bool cc_work(cc_job *job, cc_error *err);

/* Runs `work`, and sends what it has queued and then its error, if any. */
void cc_job_run(cc_work *work, json_t *request);

/* Queues a frame, and takes `payload`, which is NULL for CC_CALL_END alone. */
CC_MUST_USE bool cc_job_queue(cc_job *job, cc_call_type type, json_t *payload, cc_error *err);
CC_MUST_USE bool cc_job_flush(cc_job *job, cc_error *err);

/* Fails with "cannot VERB PATH", and the code and reason that errno stands for. */
#define CC_JOB_FAIL(job, err, verb, path) (cc_job_set_error((job), (verb), (path), (err)), false)
void cc_job_set_error(cc_job *job, const char *verb, const char *path, cc_error *err);

/* openat() that follows no magic link. New files have mode 0644. */
int cc_job_open(int folder, const char *path, int flags);

/* Opens the folder that holds `path`. With `create`, missing folders are made for the user. */
CC_MUST_USE bool cc_job_open_parent(cc_job *job, const char *path, bool create, int *out,
                                    cc_error *err);

/* The last name of a clean path; "." for the root. */
const char *cc_path_leaf(const char *path);

#endif
