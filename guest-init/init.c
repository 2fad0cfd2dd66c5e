#include "guest-init/init.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

#include "common/channel/mux.h"
#include "common/handoff.h"

bool cc_init_open(cc_init *init, const cc_workload *workload, const cc_scratch *scratch,
                  cc_error *err) {
    *init = (cc_init){.lock = PTHREAD_MUTEX_INITIALIZER,
                      .workload = *workload,
                      .turn = PTHREAD_MUTEX_INITIALIZER,
                      .scratch = *scratch,
                      .watch = epoll_create1(EPOLL_CLOEXEC)};
    if (init->watch < 0) {
        return CC_FAIL_ERRNO(err, "cannot watch the workload");
    }
    (void)cc_init_lock(init);
    cc_init_unlock(init);
    return true;
}

cc_workload *cc_init_lock(cc_init *init) {
    (void)pthread_mutex_lock(&init->lock);
    return &init->workload;
}

void cc_init_unlock(cc_init *init) {
    /* This fails, harmlessly, unless the supervisor is a new one. */
    (void)epoll_ctl(init->watch, EPOLL_CTL_ADD, init->workload.pidfd,
                    &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT});
    (void)pthread_mutex_unlock(&init->lock);
}

bool cc_init_workload_has_ended(cc_init *init) {
    struct epoll_event taken;
    (void)epoll_wait(init->watch, &taken, 1, 0);
    struct pollfd supervisor = {cc_init_lock(init)->pidfd, POLLIN, 0};
    bool ended = poll(&supervisor, 1, 0) == 1;
    cc_init_unlock(init);
    return ended;
}

static bool send_stream(const cc_init *init, int stream, cc_error *err) {
    /* No waiting: a supervisor that takes nothing must not stop this process. */
    return cc_handoff_send(init->workload.streams, CC_SERVICE_SUPERVISOR, stream, cc_deadline_in(0),
                           err);
}

static bool hold_stream(cc_init *init, int stream, cc_error *err) {
    CC_AUTO_CLOSE int copy = fcntl(stream, F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || init->held_streams.len / sizeof copy == CC_MUX_MAX_STREAMS) {
        return CC_FAIL(err, CC_ERR_LIMIT, "too many streams wait for the frozen workload");
    }
    return cc_buffer_append(&init->held_streams, CC_BYTES_OF(copy), err) && CC_MOVE_FD(copy) >= 0;
}

bool cc_init_hand_over(cc_init *init, int stream, cc_error *err) {
    (void)cc_init_lock(init);
    bool taken =
        init->holds_streams ? hold_stream(init, stream, err) : send_stream(init, stream, err);
    cc_init_unlock(init);
    return taken;
}

void cc_init_hold_streams(cc_init *init) {
    (void)cc_init_lock(init);
    init->holds_streams = true;
    cc_init_unlock(init);
}

void cc_init_release_streams(cc_init *init) {
    (void)cc_init_lock(init);
    cc_error ignored;
    cc_bytes held = cc_buffer_bytes(&init->held_streams);
    for (int stream = -1; cc_read_copy(&held, "a stream", sizeof stream, &stream, &ignored);) {
        (void)send_stream(init, stream, &ignored);
        cc_close(&stream);
    }
    cc_buffer_drop(&init->held_streams);
    init->holds_streams = false;
    cc_init_unlock(init);
}
