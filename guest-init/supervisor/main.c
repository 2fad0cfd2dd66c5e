/* cc-supervisor, pid 1 of the workload: starts commands and owns their pipes and terminals.
 * It is part of the workload, so cc-init and the broker do not trust it. */
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "common/handoff.h"
#include "guest-init/supervisor/call.h"
#include "guest-init/supervisor/process.h"
#include "guest-init/supervisor/request.h"
#include "guest-init/supervisor/supervisor.h"

/* What one entry of the poll() set is for: a call, or one of a process's outputs. */
typedef struct {
    cc_call *call;
    cc_process *process;
    size_t which; /* The output's index; for a call, its STREAM or the INPUT that it feeds. */
} purpose;

enum {
    STREAM,
    INPUT
};

enum {
    STREAMS,
    SIGNALS,
    FIXED,
    WATCHED_MAX = FIXED + 2 * CC_SUPERVISOR_MAX_CALLS + 2 * CC_SUPERVISOR_MAX_PROCESSES
};

typedef struct {
    struct pollfd polled[WATCHED_MAX];
    purpose purposes[WATCHED_MAX];
    size_t count;
} watch_list;

static void watch(watch_list *list, int fd, int events, purpose what) {
    list->polled[list->count] = (struct pollfd){fd, (short)events, 0};
    list->purposes[list->count++] = what;
}

static void watch_all(watch_list *list, cc_supervisor *supervisor) {
    for (size_t i = 0; i < CC_COUNT(supervisor->calls); i++) {
        cc_call *call = &supervisor->calls[i];
        if (call->state == CC_CALL_FEEDING) {
            watch(list, call->process->child.input, POLLOUT, (purpose){call, NULL, INPUT});
        }
        if (call->state != CC_CALL_FREE) {
            int events = call->outbound.len > 0 ? POLLOUT : 0;
            watch(list, call->fd, call->state == CC_CALL_READING ? POLLIN : events,
                  (purpose){.call = call});
        }
    }
    for (size_t i = 0; i < 2 * CC_COUNT(supervisor->processes); i++) {
        cc_process *process = &supervisor->processes[i / 2];
        if (cc_process_wants_output(process)) {
            watch(list, process->child.output[i % 2], POLLIN, (purpose){NULL, process, i % 2});
        }
    }
}

static void serve(cc_supervisor *supervisor, purpose what, short events) {
    cc_call *call = what.call;
    if (call == NULL) {
        cc_process_read_output(what.process, what.which);
    } else if (what.which == INPUT) {
        if (call->state == CC_CALL_FEEDING) {
            cc_process_feed(call);
        }
    } else if (call->state == CC_CALL_READING) {
        if (cc_call_receive(call)) {
            cc_request_serve(supervisor, call);
        }
    } else if ((events & (POLLHUP | POLLERR)) != 0) {
        cc_call_end(call);
    } else if (call->state != CC_CALL_FREE) {
        cc_call_flush(call);
    }
}

/* Returns false when cc-init has gone. */
static bool turn(cc_supervisor *supervisor, int signals) {
    watch_list list __attribute__((uninitialized));
    list.count = 0;
    watch(&list, CC_SUPERVISOR_STREAMS_FD, POLLIN, (purpose){0});
    watch(&list, signals, POLLIN, (purpose){0});
    watch_all(&list, supervisor);
    (void)poll(list.polled, list.count, -1);
    for (size_t i = FIXED; i < list.count; i++) {
        if (list.polled[i].revents != 0) {
            serve(supervisor, list.purposes[i], list.polled[i].revents);
        }
    }
    struct signalfd_siginfo info;
    if (list.polled[SIGNALS].revents != 0 && read(signals, &info, sizeof info) > 0) {
        cc_process_reap(supervisor);
    }
    for (size_t i = 0; i < CC_COUNT(supervisor->processes); i++) {
        cc_process_settle(supervisor, &supervisor->processes[i]);
    }
    if (list.polled[STREAMS].revents == 0) {
        return true;
    }
    cc_error err;
    uint8_t service = 0;
    int fd = -1;
    if (!cc_handoff_receive(CC_SUPERVISOR_STREAMS_FD, &service, &fd, &err)) {
        return err.code == CC_ERR_LIMIT;
    }
    cc_call_accept(supervisor, fd);
    return true;
}

int main(void) {
    cc_json_wipe_on_free();
    sigset_t children;
    (void)sigemptyset(&children);
    (void)sigaddset(&children, SIGCHLD);
    int signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    cc_supervisor supervisor = {.environment = json_object()};
    if (signals < 0 || supervisor.environment == NULL ||
        sigprocmask(SIG_BLOCK, &children, NULL) != 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR) {
        return 1;
    }
    while (turn(&supervisor, signals)) {
    }
    json_decref(supervisor.environment);
    return 0;
}
