/* cc-supervisor, pid 1 of the workload: starts commands, owns their pipes and terminals, and has
 * the file calls done. It is part of the workload, so cc-init and the broker do not trust it. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "common/handoff.h"
#include "guest-init/supervisor/call.h"
#include "guest-init/supervisor/process.h"
#include "guest-init/supervisor/reader.h"
#include "guest-init/supervisor/request.h"
#include "guest-init/supervisor/supervisor.h"
#include "guest-init/supervisor/worker.h"

#define TICK_MS 1000

/* What one entry of the poll() set is for. */
typedef struct {
    enum {
        STDOUT,
        STDERR,
        REFUSAL, /* These three are of `process`. */
        STREAM,
        INPUT
    } kind;
    cc_call *call;
    cc_process *process;
} purpose;

enum {
    STREAMS,
    SIGNALS,
    FIXED,
    WATCHED_MAX = FIXED + 2 * CC_SUPERVISOR_MAX_CALLS + 2 * CC_SUPERVISOR_MAX_RUNNING
};

typedef struct {
    struct pollfd polled[WATCHED_MAX];
    purpose purposes[WATCHED_MAX];
    size_t count;
    int timeout_ms;
} watch_list;

static void watch(watch_list *list, int fd, int events, purpose what) {
    list->polled[list->count] = (struct pollfd){fd, (short)events, 0};
    list->purposes[list->count++] = what;
}

static void wake_in(watch_list *list, int64_t delay_ms) {
    int limit_ms = list->timeout_ms < 0 ? TICK_MS : list->timeout_ms;
    list->timeout_ms = delay_ms < 0 ? 0 : delay_ms < limit_ms ? (int)delay_ms : limit_ms;
}

static void watch_call(watch_list *list, cc_call *call) {
    if (call->state == CC_CALL_FEEDING) {
        watch(list, call->process->child.input, POLLOUT, (purpose){INPUT, .call = call});
    }
    /* A call that the broker cancels is closed, which needs no event to be asked for. */
    bool reads = call->state == CC_CALL_READING || call->state == CC_CALL_FOLLOWING;
    if (call->state != CC_CALL_FREE) {
        watch(list, call->fd, (reads ? POLLIN : 0) | (call->outbound.len > 0 ? POLLOUT : 0),
              (purpose){STREAM, .call = call});
    }
}

static void watch_process(watch_list *list, const cc_supervisor *supervisor, cc_process *process) {
    if (process->state == CC_PROCESS_STARTING) {
        watch(list, process->child.refusal, POLLIN, (purpose){REFUSAL, .process = process});
    } else if (process->state == CC_PROCESS_RUNNING && !process->held) {
        watch(list, process->child.output[0], POLLIN, (purpose){STDOUT, .process = process});
        watch(list, process->child.output[1], POLLIN, (purpose){STDERR, .process = process});
    } else if (process->state == CC_PROCESS_RUNNING) {
        wake_in(list, TICK_MS); /* A stalled reader may have to be let go. */
    }
    if (process->kill_at_ms != 0) {
        wake_in(list, process->kill_at_ms - supervisor->now_ms);
    }
}

static void serve_stream(cc_supervisor *supervisor, cc_call *call, short events) {
    if (call->state == CC_CALL_READING) {
        if (cc_call_receive(call)) {
            cc_request_serve(supervisor, call);
        }
    } else if (call->state == CC_CALL_FOLLOWING && (events & POLLIN) != 0) {
        cc_reader_receive(supervisor, call);
    } else if ((events & (POLLHUP | POLLERR)) != 0) {
        cc_call_end(call);
    } else if (call->outbound.len > 0) {
        cc_call_flush(call);
    }
}

/* An earlier event of the same turn may have ended the call. */
static void serve(cc_supervisor *supervisor, purpose what, short events) {
    if (what.kind == STREAM && what.call->state != CC_CALL_FREE) {
        serve_stream(supervisor, what.call, events);
    } else if (what.kind == INPUT && what.call->state == CC_CALL_FEEDING) {
        cc_process_feed(what.call);
    } else if (what.kind == REFUSAL) {
        cc_process_read_refusal(supervisor, what.process);
    } else if (what.kind == STDOUT || what.kind == STDERR) {
        cc_process_read_output(what.process, what.kind == STDERR);
    }
}

/* As pid 1 it inherits orphans too, and in a fork bomb they never stop coming. */
static void reap(cc_supervisor *supervisor, int signals) {
    struct signalfd_siginfo info;
    (void)!read(signals, &info, sizeof info);
    for (int i = 0; i < CC_SUPERVISOR_MAX_RECORDS; i++) {
        int status = 0;
        pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid <= 0) {
            return;
        }
        cc_process_reaped(supervisor, pid, status);
        cc_worker_reaped(supervisor, pid);
    }
    (void)raise(SIGCHLD);
}

/* The monotonic clock jumps when the workload is restored, so only a plausible wait is counted. */
static void wait_for(cc_supervisor *supervisor, watch_list *list, int64_t *last_ms) {
    (void)poll(list->polled, list->count, list->timeout_ms);
    int64_t now_ms = cc_deadline_in(0).at_ms;
    int64_t passed_ms = now_ms - *last_ms;
    supervisor->now_ms += passed_ms < 0 || passed_ms > 5 * TICK_MS ? TICK_MS : passed_ms;
    *last_ms = now_ms;
}

/* Returns false when cc-init has gone. */
static bool accept_stream(cc_supervisor *supervisor) {
    cc_error err;
    uint8_t service = 0;
    int fd = -1;
    if (!cc_handoff_receive(CC_SUPERVISOR_STREAMS_FD, &service, &fd, &err)) {
        return err.code == CC_ERR_LIMIT;
    }
    cc_call_accept(supervisor, fd);
    return true;
}

static bool turn(cc_supervisor *supervisor, int signals, int64_t *last_ms) {
    watch_list list __attribute__((uninitialized));
    list.count = 0;
    list.timeout_ms = supervisor->quiet_until_ms != 0 ? TICK_MS : -1;
    watch(&list, CC_SUPERVISOR_STREAMS_FD, POLLIN, (purpose){0});
    watch(&list, signals, POLLIN, (purpose){0});
    for (size_t i = 0; i < supervisor->call_count; i++) {
        watch_call(&list, &supervisor->calls[i]);
    }
    for (size_t i = 0; i < supervisor->process_count; i++) {
        watch_process(&list, supervisor, &supervisor->processes[i]);
    }
    wait_for(supervisor, &list, last_ms);
    bool called = list.polled[STREAMS].revents != 0;
    if (supervisor->quiet_until_ms != 0 &&
        (called || supervisor->now_ms >= supervisor->quiet_until_ms)) {
        supervisor->quiet_until_ms = 0;
        cc_workers_resume(supervisor);
    }
    for (size_t i = FIXED; i < list.count; i++) {
        if (list.polled[i].revents != 0) {
            serve(supervisor, list.purposes[i], list.polled[i].revents);
        }
    }
    if (list.polled[SIGNALS].revents != 0) {
        reap(supervisor, signals);
    }
    for (size_t i = 0; i < supervisor->process_count; i++) {
        cc_process_settle(supervisor, &supervisor->processes[i]);
    }
    return !called || accept_stream(supervisor);
}

int main(void) {
    cc_json_wipe_on_free();
    sigset_t children;
    (void)sigemptyset(&children);
    (void)sigaddset(&children, SIGCHLD);
    int signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    cc_supervisor *supervisor = calloc(1, sizeof *supervisor);
    if (signals < 0 || supervisor == NULL || (supervisor->environment = json_object()) == NULL ||
        sigprocmask(SIG_BLOCK, &children, NULL) != 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR) {
        _exit(1);
    }
    for (int64_t last_ms = cc_deadline_in(0).at_ms; turn(supervisor, signals, &last_ms);) {
    }
    _exit(0); /* The workload ends with it. */
}
