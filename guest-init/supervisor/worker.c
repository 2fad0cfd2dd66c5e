#include "guest-init/supervisor/worker.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/handoff.h"
#include "guest-init/supervisor/call.h"
#include "guest-init/supervisor/watch.h"

static bool fork_worker(int stream, int polls, cc_work *work, json_t *request, pid_t *pid,
                        cc_error *err) {
    int kept[CC_FORK_KEPT] = {-1, -1, -1, -1};
    kept[CC_JOB_STREAM_FD] = stream;
    kept[CC_JOB_POLLS_FD] = polls;
    if (!cc_fork(kept, pid, err)) {
        return false;
    }
    if (*pid == 0) {
        cc_job_run(work, request);
        _exit(0);
    }
    return true;
}

bool cc_worker_start(cc_call *call, cc_work *work, json_t *request, cc_error *err) {
    if (!fork_worker(call->fd, -1, work, request, &call->worker, err)) {
        return false;
    }
    call->state = CC_CALL_DELEGATED;
    return true;
}

static void stop_worker(pid_t *worker) {
    if (*worker != 0) {
        (void)kill(*worker, SIGKILL);
        (void)waitpid(*worker, NULL, 0);
        *worker = 0;
    }
}

static void forget_watcher(cc_watcher *watcher) {
    json_decref(watcher->request);
    cc_close(&watcher->polls);
    *watcher = (cc_watcher){0};
}

void cc_worker_reaped(cc_supervisor *supervisor, pid_t pid) {
    for (size_t i = 0; i < supervisor->call_count; i++) {
        if (supervisor->calls[i].worker == pid) {
            supervisor->calls[i].worker = 0;
            cc_call_end(&supervisor->calls[i]);
        }
    }
    for (size_t i = 0; i < CC_COUNT(supervisor->watchers); i++) {
        if (supervisor->watchers[i].worker == pid) {
            forget_watcher(&supervisor->watchers[i]);
        }
    }
}

void cc_workers_stop(cc_supervisor *supervisor) {
    for (size_t i = 0; i < supervisor->call_count; i++) {
        stop_worker(&supervisor->calls[i].worker);
    }
    for (size_t i = 0; i < CC_COUNT(supervisor->watchers); i++) {
        cc_watcher *watcher = &supervisor->watchers[i];
        if (watcher->worker != 0) {
            stop_worker(&watcher->worker);
            cc_close(&watcher->polls);
        }
    }
}

/* With a `stream` of -1 the worker's answer goes to /dev/null. */
static bool start_watcher(cc_watcher *watcher, int stream, json_t *request, cc_error *err) {
    CC_AUTO_CLOSE int ours = -1;
    CC_AUTO_CLOSE int theirs = -1;
    if (!cc_socket_pair(SOCK_SEQPACKET, &ours, &theirs, err) ||
        !fork_worker(stream, theirs, cc_watch_keep, request, &watcher->worker, err)) {
        return false;
    }
    watcher->polls = CC_MOVE_FD(ours);
    return true;
}

void cc_workers_resume(cc_supervisor *supervisor) {
    for (size_t i = 0; i < CC_COUNT(supervisor->watchers); i++) {
        cc_watcher *watcher = &supervisor->watchers[i];
        cc_error ignored;
        if (watcher->request != NULL && watcher->worker == 0 &&
            !start_watcher(watcher, -1, watcher->request, &ignored)) {
            forget_watcher(watcher);
        }
    }
}

bool cc_watcher_add(cc_supervisor *supervisor, cc_call *call, json_t *request, cc_error *err) {
    for (size_t i = 0; i < CC_COUNT(supervisor->watchers); i++) {
        cc_watcher *watcher = &supervisor->watchers[i];
        if (watcher->request == NULL) {
            if (!start_watcher(watcher, call->fd, request, err)) {
                return false;
            }
            watcher->request = json_incref(request);
            cc_call_end(call);
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_LIMIT, "a sandbox has at most %d watchers; remove one",
                   CC_SUPERVISOR_MAX_WATCHERS);
}

static bool find_watcher(cc_supervisor *supervisor, const json_t *id, cc_watcher **out,
                         cc_error *err) {
    for (size_t i = 0; i < CC_COUNT(supervisor->watchers); i++) {
        if (json_equal(json_object_get(supervisor->watchers[i].request, "id"), id)) {
            *out = &supervisor->watchers[i];
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_NOT_FOUND, "there is no such watcher");
}

bool cc_watcher_poll(cc_supervisor *supervisor, cc_call *call, const json_t *id, cc_error *err) {
    cc_watcher *watcher = NULL;
    if (!find_watcher(supervisor, id, &watcher, err) ||
        !cc_handoff_send(watcher->polls, 0, call->fd, cc_deadline_in(0), err)) {
        return false;
    }
    cc_call_end(call);
    return true;
}

bool cc_watcher_remove(cc_supervisor *supervisor, const json_t *id, cc_error *err) {
    cc_watcher *watcher = NULL;
    if (!find_watcher(supervisor, id, &watcher, err)) {
        return false;
    }
    if (watcher->worker != 0) {
        (void)kill(watcher->worker, SIGKILL);
    }
    forget_watcher(watcher);
    return true;
}
