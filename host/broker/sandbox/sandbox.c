#include "host/broker/sandbox/sandbox.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/channel/mux.h"
#include "common/handoff.h"
#include "common/text.h"
#include "host/broker/launch/driver.h"
#include "host/broker/launch/launch.h"
#include "host/broker/state/secrets.h"

#define OPEN_TIMEOUT_MS 10000

struct cc_sandbox {
    /* Fixed before the thread starts. */
    const cc_broker *broker;
    char id[CC_SANDBOX_ID_SIZE];
    json_t *body; /* `spec` borrows from it. */
    cc_spec spec;
    int link;
    int openings_out; /* New streams go in here... */
    int openings_in;  /* ...and reach the thread here. */
    int settled;
    int ended;
    cc_launcher launcher; /* The thread's alone from then on. */
    pthread_t thread;
    bool has_thread;

    atomic_uint references;
    atomic_bool attested;
    cc_buffer attestation; /* Fixed once `attested` is set. */

    pthread_mutex_t lock; /* For these two. */
    bool ending;
    cc_error cause;
};

static void record_end(cc_sandbox *sandbox, const cc_error *cause) {
    (void)pthread_mutex_lock(&sandbox->lock);
    if (!sandbox->ending) {
        sandbox->ending = true;
        sandbox->cause = *cause;
    }
    (void)pthread_mutex_unlock(&sandbox->lock);
}

void cc_sandbox_end(cc_sandbox *sandbox, const char *cause) {
    cc_error err;
    cc_error_set(&err, CC_ERR_UNAVAILABLE, "%s", cause);
    record_end(sandbox, &err);
    (void)shutdown(sandbox->link, SHUT_RDWR); /* Wakes the thread, but not from a fetch. */
}

bool cc_sandbox_check(cc_sandbox *sandbox, cc_error *err) {
    (void)pthread_mutex_lock(&sandbox->lock);
    bool ending = sandbox->ending;
    if (ending) {
        *err = sandbox->cause;
    }
    (void)pthread_mutex_unlock(&sandbox->lock);
    return !ending;
}

/* Returns only when the channel fails or the sandbox's time is up. */
static void carry_streams(cc_sandbox *sandbox, cc_mux *mux, cc_error *err) {
    cc_deadline end = cc_deadline_in((int64_t)sandbox->spec.timeout_s * 1000);
    while (cc_mux_run(mux, sandbox->openings_in, end, err)) {
        uint8_t service = 0;
        int fd = -1;
        if (!cc_handoff_receive(sandbox->openings_in, &service, &fd, err) ||
            !cc_mux_open(mux, (cc_service)service, fd, err)) {
            cc_broker_log("sandbox %s: %s", sandbox->id, err->message);
        }
    }
    if (err->code == CC_ERR_TIMEOUT) {
        cc_error_set(err, CC_ERR_TIMEOUT, "the sandbox reached its timeout of %u s",
                     sandbox->spec.timeout_s);
    } else {
        cc_error_prepend(err, "the guest was lost");
    }
}

static bool launch(cc_sandbox *sandbox, SSL **tls, cc_mux **mux, cc_error *err) {
    CC_AUTO(json_t) *attestation = NULL;
    if (!cc_launch_guest(sandbox->broker, &sandbox->spec, sandbox->link, tls, &attestation, err) ||
        !cc_json_dump(attestation, JSON_COMPACT, &sandbox->attestation, err) ||
        !cc_mux_new(*tls, NULL, NULL, mux, err)) {
        return false;
    }
    cc_broker_log("sandbox %s: attested, %s%s, release %s", sandbox->id,
                  cc_tee_is_simulated(sandbox->spec.tee) ? "simulated " : "",
                  cc_tee_is_tdx(sandbox->spec.tee) ? "tdx" : "snp",
                  cc_json_text(attestation, "release"));
    return true;
}

static void destroy_vm(cc_sandbox *sandbox, cc_error *cause) {
    char said[400];
    (void)shutdown(sandbox->link, SHUT_RDWR);
    cc_launcher_stop(&sandbox->launcher, said, sizeof said);
    if (cause->code == CC_ERR_UNAVAILABLE && said[0] != '\0') {
        cc_error_set(cause, cause->code, "%s; the host says: %s", cause->message, said);
    }
    record_end(sandbox, cause);
    if (!cc_sandbox_check(sandbox, cause)) {
        cc_broker_log("sandbox %s: ended: %s", sandbox->id, cause->message);
    }
}

static void *live(void *argument) {
    cc_sandbox *sandbox = argument;
    cc_error err;
    SSL *tls = NULL;
    cc_mux *mux = NULL;
    if (launch(sandbox, &tls, &mux, &err)) {
        sandbox->attested = true;
        (void)eventfd_write(sandbox->settled, 1);
        carry_streams(sandbox, mux, &err);
    }
    /* In this order, whoever sees a stream end finds the VM gone and the cause recorded. */
    destroy_vm(sandbox, &err);
    cc_mux_free(mux);
    SSL_free(tls);
    cc_close(&sandbox->openings_in);
    (void)eventfd_write(sandbox->settled, 1);
    (void)eventfd_write(sandbox->ended, 1);
    return NULL;
}

/* So that a misspelt name costs no boot. No value is read here. */
static bool check_secrets_exist(const cc_sandbox *sandbox, cc_error *err) {
    for (size_t i = 0; i < json_array_size(sandbox->spec.secrets); i++) {
        CC_AUTO(json_t) *description = NULL;
        const char *name = json_string_value(json_array_get(sandbox->spec.secrets, i));
        if (!cc_secrets_describe(&sandbox->broker->state, name, &description, err)) {
            return false;
        }
    }
    return true;
}

static bool start_thread(cc_sandbox *sandbox, cc_error *err) {
    sandbox->settled = eventfd(0, EFD_CLOEXEC);
    sandbox->ended = eventfd(0, EFD_CLOEXEC);
    if (sandbox->settled < 0 || sandbox->ended < 0) {
        return CC_FAIL_ERRNO(err, "cannot create an event");
    }
    CC_AUTO_CLOSE int far_end = -1;
    if (!cc_socket_pair(SOCK_SEQPACKET, &sandbox->openings_out, &sandbox->openings_in, err) ||
        !cc_socket_pair(SOCK_STREAM, &sandbox->link, &far_end, err) ||
        !cc_launcher_start(&sandbox->spec, far_end, &sandbox->launcher, err)) {
        return false;
    }
    errno = pthread_create(&sandbox->thread, NULL, live, sandbox);
    sandbox->has_thread = errno == 0;
    if (!sandbox->has_thread) {
        cc_error_set_errno(err, "cannot start a thread");
        destroy_vm(sandbox, err);
    }
    return sandbox->has_thread;
}

bool cc_sandbox_start(const cc_broker *broker, json_t *body, const char *default_tee,
                      cc_sandbox **out, cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = malloc(sizeof *sandbox);
    if (sandbox == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *sandbox = (cc_sandbox){.broker = broker,
                            .body = json_incref(body),
                            .link = -1,
                            .openings_out = -1,
                            .openings_in = -1,
                            .settled = -1,
                            .ended = -1,
                            .references = 1,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    uint8_t id[CC_SANDBOX_ID_SIZE / 2];
    if (!cc_spec_read(body, default_tee, &sandbox->spec, err) ||
        !check_secrets_exist(sandbox, err) || !cc_random(id, sizeof id, err)) {
        return false;
    }
    (void)cc_hex_encode(CC_BYTES_OF(id), sandbox->id);
    if (!start_thread(sandbox, err)) {
        return false;
    }
    *out = CC_MOVE(sandbox);
    return true;
}

cc_sandbox *cc_sandbox_retain(cc_sandbox *sandbox) {
    sandbox->references++;
    return sandbox;
}

void cc_sandbox_release(cc_sandbox *sandbox) {
    if (sandbox == NULL || --sandbox->references > 0) {
        return;
    }
    if (sandbox->has_thread) {
        cc_sandbox_end(sandbox, "the sandbox was killed");
        (void)pthread_join(sandbox->thread, NULL);
    }
    cc_close(&sandbox->link);
    cc_close(&sandbox->openings_out);
    cc_close(&sandbox->openings_in);
    cc_close(&sandbox->settled);
    cc_close(&sandbox->ended);
    cc_buffer_drop(&sandbox->attestation);
    json_decref(sandbox->body);
    free(sandbox);
}

const char *cc_sandbox_id(const cc_sandbox *sandbox) {
    return sandbox->id;
}

const cc_spec *cc_sandbox_spec(const cc_sandbox *sandbox) {
    return &sandbox->spec;
}

int cc_sandbox_settled_fd(const cc_sandbox *sandbox) {
    return sandbox->settled;
}

int cc_sandbox_ended_fd(const cc_sandbox *sandbox) {
    return sandbox->ended;
}

static bool check_attested(cc_sandbox *sandbox, cc_error *err) {
    return cc_sandbox_check(sandbox, err) &&
           (sandbox->attested || CC_FAIL(err, CC_ERR_CONFLICT, "the guest is not attested yet"));
}

bool cc_sandbox_attestation(cc_sandbox *sandbox, cc_buffer *out, cc_error *err) {
    return check_attested(sandbox, err) &&
           cc_buffer_append(out, cc_buffer_bytes(&sandbox->attestation), err);
}

bool cc_sandbox_open(cc_sandbox *sandbox, cc_service service, int *out, cc_error *err) {
    CC_AUTO_CLOSE int ours = -1;
    CC_AUTO_CLOSE int theirs = -1;
    if (!check_attested(sandbox, err) || !cc_socket_pair(SOCK_STREAM, &ours, &theirs, err)) {
        return false;
    }
    if (!cc_handoff_send(sandbox->openings_out, (uint8_t)service, theirs,
                         cc_deadline_in(OPEN_TIMEOUT_MS), err)) {
        return cc_sandbox_check(sandbox, err) && CC_FAIL_CONTEXT(err, "cannot open a stream");
    }
    *out = CC_MOVE_FD(ours);
    return true;
}
