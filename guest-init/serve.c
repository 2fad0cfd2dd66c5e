#include "guest-init/serve.h"

#include <sys/socket.h>

#include "common/channel/mux.h"
#include "common/handoff.h"
#include "guest-init/control/control.h"
#include "guest-init/dial.h"
#include "guest-init/log.h"

#define STACK_SIZE ((size_t)512 << 10)

static void serve_attestation(cc_init *init, int stream) {
    (void)cc_init_lock(init);
    cc_peer peer = init->peer;
    cc_init_unlock(init);
    cc_opening_renew(stream, &peer);
}

static void serve_egress(cc_init *init, int stream) {
    cc_network_serve(&init->network, stream);
}

/* The services that get a thread for each stream. */
static cc_init_service *threaded_service(cc_service service) {
    switch (service) {
    case CC_SERVICE_PORT:
        return cc_dial_serve;
    case CC_SERVICE_ATTEST:
        return serve_attestation;
    case CC_SERVICE_CONTROL:
        return cc_control_serve;
    case CC_SERVICE_EGRESS:
        return serve_egress;
    default:
        return NULL;
    }
}

typedef struct {
    cc_init_service *serve;
    cc_init *init;
    int stream;
} job;

static void *run_job(void *argument) {
    CC_AUTO_FREE job *self = argument;
    self->serve(self->init, self->stream);
    cc_close(&self->stream);
    return NULL;
}

/* Takes *stream on success. */
static bool start_job(cc_init_service *serve, cc_init *init, int *stream, cc_error *err) {
    CC_AUTO_FREE job *self = malloc(sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *self = (job){serve, init, *stream};
    pthread_t thread;
    pthread_attr_t attributes;
    (void)pthread_attr_init(&attributes);
    (void)pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    (void)pthread_attr_setstacksize(&attributes, STACK_SIZE);
    errno = pthread_create(&thread, &attributes, run_job, self);
    (void)pthread_attr_destroy(&attributes);
    if (errno != 0) {
        return CC_FAIL_ERRNO(err, "cannot start a thread");
    }
    self = NULL;
    *stream = -1;
    return true;
}

static bool join(cc_init *init, cc_service service, int *stream, cc_error *err) {
    if (service == CC_SERVICE_SUPERVISOR) {
        return cc_init_hand_over(init, *stream, err);
    }
    cc_init_service *serve = threaded_service(service);
    return serve == NULL ? CC_FAIL(err, CC_ERR_NOT_FOUND, "there is no such service")
                         : start_job(serve, init, stream, err);
}

/* With room for a whole turn of the multiplexer, so that the two ends seldom switch. */
static bool make_stream(int *ours, int *theirs, cc_error *err) {
    int room = CC_MUX_WINDOW / 2;
    return cc_socket_pair(SOCK_STREAM, ours, theirs, err) &&
           ((setsockopt(*ours, SOL_SOCKET, SO_SNDBUF, &room, sizeof room) == 0 &&
             setsockopt(*theirs, SOL_SOCKET, SO_SNDBUF, &room, sizeof room) == 0) ||
            CC_FAIL_ERRNO(err, "cannot size a stream's buffers"));
}

static int accept_stream(void *init, cc_service service) {
    if (service == CC_SERVICE_LOG) {
        return cc_guest_log_open();
    }
    cc_error err;
    CC_AUTO_CLOSE int ours = -1;
    CC_AUTO_CLOSE int theirs = -1;
    if (!make_stream(&ours, &theirs, &err) || !join(init, service, &theirs, &err)) {
        cc_guest_log("refused a stream to service %d: %s", (int)service, err.message);
        return -1;
    }
    return CC_MOVE_FD(ours);
}

bool cc_serve(SSL *tls, const cc_peer *peer, cc_init *init) {
    (void)cc_init_lock(init);
    init->peer = *peer;
    cc_init_unlock(init);
    cc_error err = {.message = "the supervisor ended"};
    CC_AUTO(cc_mux) *mux = NULL;
    bool whole = cc_mux_new(tls, accept_stream, init, &mux, &err);
    while (whole && !cc_init_workload_has_ended(init)) {
        whole = cc_mux_run(mux, init->watch, CC_NEVER, &err);
    }
    cc_guest_log("%s: %s", whole ? "stopping" : "the channel failed", err.message);
    return !whole;
}
