#include "host/load/guest.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/channel/call.h"
#include "common/channel/control.h"
#include "common/channel/mux.h"
#include "common/handoff.h"
#include "common/io.h"
#include "common/json_match.h"
#include "guest-init/network/protocol.h"

#define PATIENCE_MS 120000

typedef struct {
    const cc_processor *processor;
    cc_workers *workers;
    uint8_t exporter[CC_EXPORTER_SIZE];
    cc_public_key key;
    unsigned egress_streams;
    cc_workers renewals; /* These use the guest, so it waits for them. */
} guest;

typedef struct {
    const guest *guest;
    cc_service service;
    int stream;
} call;

static bool answer(const guest *self, cc_bytes asked, cc_buffer *out, cc_error *err) {
    cc_challenge challenge;
    uint8_t report_data[CC_BINDING_CONNECTION_SIZE];
    return cc_challenge_parse(asked, &challenge, err) &&
           cc_binding_of_connection(self->exporter, &challenge, &self->key, report_data, err) &&
           cc_buffer_append(out, CC_BYTES_OF(challenge.nonce), err) &&
           cc_processor_snp_report(self->processor, report_data, 0, out, err);
}

static bool put(cc_buffer *reply, uint8_t type, const char *payload, cc_error *err) {
    return cc_frame_append(reply, type, cc_bytes_of_text(payload), err);
}

static bool supervise(cc_bytes asked, cc_buffer *reply, cc_error *err) {
    CC_AUTO(json_t) *request = NULL;
    if (!cc_json_parse(asked, "the call", &request, err)) {
        return false;
    }
    if (cc_json_is(json_object_get(request, "op"), "start")) {
        return put(reply, CC_CALL_RESULT, "{\"pid\":2,\"id\":\"1\",\"offset\":0}", err) &&
               put(reply, CC_CALL_STDOUT, "done\n", err) &&
               put(reply, CC_CALL_EXIT, "{\"code\":0,\"signal\":0}", err);
    }
    return put(reply, CC_CALL_RESULT, "{}", err) && put(reply, CC_CALL_END, "", err);
}

static bool make_reply(const call *self, cc_bytes asked, cc_buffer *reply, cc_error *err) {
    CC_AUTO(cc_buffer) evidence = {0};
    switch (self->service) {
    case CC_SERVICE_ATTEST:
        return answer(self->guest, asked, &evidence, err) &&
               cc_frame_append(reply, CC_OPENING_EVIDENCE, cc_buffer_bytes(&evidence), err);
    case CC_SERVICE_SUPERVISOR:
        return supervise(asked, reply, err);
    case CC_SERVICE_EGRESS:
        return put(reply, CC_EGRESS_TRUSTED, "", err);
    default:
        return put(reply, CC_CONTROL_RESULT,
                   "{\"cpus\":1,\"uptime_us\":1,\"cpu_us\":0,\"memory_used\":0,\"memory_cache\":0,"
                   "\"memory_total\":1,\"disk_used\":0,\"disk_total\":1,\"tasks\":1,"
                   "\"oom_kills\":0}",
                   err);
    }
}

/* A failure shows at the broker, as a call that broke off. */
static void serve_call(void *argument) {
    CC_AUTO_FREE call *self = argument;
    CC_AUTO_CLOSE int stream = self->stream;
    CC_AUTO(cc_buffer) storage = {0};
    CC_AUTO(cc_buffer) reply = {0};
    cc_deadline deadline = cc_deadline_in(PATIENCE_MS);
    cc_error err;
    cc_frame asked;
    (void)!(cc_frame_read(stream, CC_CALL_MAX, deadline, &storage, &asked, &err) &&
            make_reply(self, asked.payload, &reply, &err) &&
            cc_io_write_all(stream, cc_buffer_bytes(&reply), deadline, &err) &&
            cc_io_read_all(stream, CC_CALL_MAX, deadline, &storage, &err));
}

static int accept_stream(void *context, cc_service service) {
    guest *self = context;
    /* The first installs the CA. The others wait for lookups and connections, which never come,
     * and an event that is never set stands for them at the cost of one descriptor. */
    if (service == CC_SERVICE_EGRESS && self->egress_streams++ > 0) {
        return eventfd(0, EFD_CLOEXEC);
    }
    cc_error err;
    CC_AUTO_CLOSE int ours = -1;
    CC_AUTO_CLOSE int theirs = -1;
    CC_AUTO_FREE call *next = malloc(sizeof *next);
    if (next == NULL || !cc_socket_pair(SOCK_STREAM, &ours, &theirs, &err)) {
        return -1;
    }
    *next = (call){self, service, theirs};
    if (!cc_workers_start(service == CC_SERVICE_ATTEST ? &self->renewals : self->workers,
                          serve_call, next, &err)) {
        return -1;
    }
    next = NULL;
    (void)CC_MOVE_FD(theirs);
    return CC_MOVE_FD(ours);
}

static bool attest(guest *self, SSL *tls, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    CC_AUTO(cc_buffer) evidence = {0};
    cc_deadline deadline = cc_deadline_in(PATIENCE_MS);
    cc_frame frame;
    return cc_tls_exporter(tls, self->exporter, err) && cc_tls_guest_key(tls, &self->key, err) &&
           cc_tls_receive(tls, deadline, &storage, &frame, err) &&
           answer(self, frame.payload, &evidence, err) &&
           cc_tls_send(tls, CC_OPENING_EVIDENCE, cc_buffer_bytes(&evidence), deadline, err) &&
           cc_tls_receive(tls, deadline, &storage, &frame, err) &&
           cc_tls_send(tls, CC_OPENING_READY, (cc_bytes){0}, deadline, err);
}

bool cc_load_guest_live(int link, const cc_processor *processor, cc_workers *workers,
                        cc_error *err) {
    guest self = {.processor = processor, .workers = workers, .renewals = CC_WORKERS_NONE};
    CC_AUTO(SSL_CTX) *context = NULL;
    CC_AUTO(SSL) *tls = NULL;
    cc_mux *mux = NULL;
    if (!cc_tls_guest_context(&context, err) ||
        !cc_tls_start(context, link, cc_deadline_in(PATIENCE_MS), &tls, err) ||
        !attest(&self, tls, err) || !cc_mux_new(tls, accept_stream, &self, &mux, err)) {
        return false;
    }
    (void)!cc_mux_run(mux, -1, CC_NEVER, err);
    cc_mux_free(mux);
    cc_workers_wait(&self.renewals);
    return true;
}
