/* File calls are served by children, so that a slow one delays nothing else. */
#ifndef CC_GUEST_SUPERVISOR_WORKER_H
#define CC_GUEST_SUPERVISOR_WORKER_H

#include "guest-init/supervisor/job.h"
#include "guest-init/supervisor/state.h"

CC_MUST_USE bool cc_worker_start(cc_call *call, cc_work *work, json_t *request, cc_error *err);

/* Notes the end of the child `pid`, if it is a worker. */
void cc_worker_reaped(cc_supervisor *supervisor, pid_t pid);

/* Kills every worker, and waits for that. Watchers get new ones from cc_workers_resume(). */
void cc_workers_stop(cc_supervisor *supervisor);
void cc_workers_resume(cc_supervisor *supervisor);

/* A watcher is named by its request's "id". Its worker answers the first two of these. */
CC_MUST_USE bool cc_watcher_add(cc_supervisor *supervisor, cc_call *call, json_t *request,
                                cc_error *err);
CC_MUST_USE bool cc_watcher_poll(cc_supervisor *supervisor, cc_call *call, const json_t *id,
                                 cc_error *err);
CC_MUST_USE bool cc_watcher_remove(cc_supervisor *supervisor, const json_t *id, cc_error *err);

#endif
