#include "guest-init/serve.h"

#include <sys/socket.h>

#include "common/channel/mux.h"
#include "common/handoff.h"
#include "guest-init/log.h"

static int open_supervisor(const cc_workload *workload) {
    cc_error err;
    CC_AUTO_CLOSE int ours = -1;
    CC_AUTO_CLOSE int theirs = -1;
    /* No waiting: a supervisor that takes nothing must not stop this process. */
    if (!cc_socket_pair(SOCK_STREAM, &ours, &theirs, &err) ||
        !cc_handoff_send(workload->streams, CC_SERVICE_SUPERVISOR, theirs, cc_deadline_in(0),
                         &err)) {
        cc_guest_log("the supervisor took no stream: %s", err.message);
        return -1;
    }
    return CC_MOVE_FD(ours);
}

static int accept_stream(void *workload, cc_service service) {
    switch (service) {
    case CC_SERVICE_SUPERVISOR:
        return open_supervisor(workload);
    case CC_SERVICE_LOG:
        return cc_guest_log_open();
    }
    return -1;
}

void cc_serve(SSL *tls, cc_workload *workload) {
    cc_error err = {.message = "the supervisor ended"};
    CC_AUTO(cc_mux) *mux = NULL;
    bool ended = cc_mux_new(tls, accept_stream, workload, &mux, &err) &&
                 cc_mux_run(mux, workload->pidfd, CC_NEVER, &err);
    cc_guest_log("%s: %s", ended ? "stopping" : "the channel failed", err.message);
}
