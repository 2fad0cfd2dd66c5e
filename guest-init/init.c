#include "guest-init/init.h"

#include <poll.h>
#include <sys/epoll.h>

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
