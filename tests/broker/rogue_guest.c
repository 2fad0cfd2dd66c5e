/* Stands in for a launcher and its guest, to say to a broker what cc-init never would. It makes the
 * real handshake, with simulated evidence of the right measurement.
 *
 * Usage: rogue-guest MODE FOLDER
 *   honest      answers as a guest should, and keeps its answer and host data in FOLDER
 *   replay      sends that kept answer
 *   stale       answers another nonce, for this launch and this connection
 *   relay       answers this nonce with this key, but for another connection
 *   reuse       answers freshly, from a VM with the kept host data
 *   foreign     answers freshly, from a VM with host data that the broker never issued
 *   noise       sends random bytes as evidence
 *   babble      is honest, and then answers every call with the bytes of FOLDER/script
 * The session and the first call that the broker sends are saved, decrypted, in FOLDER/received. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/channel/mux.h"
#include "common/file.h"
#include "common/handoff.h"
#include "common/io.h"
#include "guest-init/network/protocol.h"
#include "host/launcher/processor.h"
#include "host/link/messages.h"

#define LINK STDIN_FILENO
#define PATIENCE_MS 120000

typedef struct {
    const char *mode;
    cc_vm vm;
    cc_processor *processor;
    SSL *tls;
    int call; /* For the first stream that is not the network's. */
    unsigned egress_streams;
} rogue;

static void rogue_drop(rogue *self) {
    cc_processor_free(self->processor);
    SSL_free(self->tls);
}

static bool is(const rogue *self, const char *mode) {
    return strcmp(self->mode, mode) == 0;
}

static bool choose_host_data(rogue *self, cc_error *err) {
    if (is(self, "honest")) {
        return cc_file_replace("host-data", CC_BYTES_OF(self->vm.host_data), 0600, err);
    }
    self->vm.host_data[0] ^= is(self, "foreign");
    if (!is(self, "reuse")) {
        return true;
    }
    CC_AUTO(cc_buffer) kept = {0};
    if (!cc_file_read("host-data", CC_VM_HOST_DATA_MAX, &kept, err)) {
        return false;
    }
    cc_bytes in = cc_buffer_bytes(&kept);
    return cc_read_copy(&in, "host data", CC_VM_HOST_DATA_MAX, self->vm.host_data, err);
}

static bool launch(rogue *self, cc_error *err) {
    if (!cc_link_read_launch(LINK, CC_NEVER, &(cc_lease){0}, &self->vm, err) ||
        !choose_host_data(self, err)) {
        return false;
    }
    int files[CC_VM_FILE_COUNT] = {-1, -1, -1, -1, -1};
    for (size_t role = 0; role < CC_VM_ROOT; role++) {
        files[role] = memfd_create("file", 0);
        if (!cc_link_fetch_file(LINK, LINK, &self->vm.files[role], files[role], PATIENCE_MS, err)) {
            return false;
        }
    }
    CC_AUTO(cc_link_started) started = {.accel = CC_ACCEL_TCG};
    return cc_processor_new(&self->vm, files, &self->processor, err) &&
           cc_processor_endorse(self->processor, &started, err) &&
           cc_link_write_started(LINK, &started, CC_NEVER, err);
}

static bool bind_report(const rogue *self, const cc_challenge *challenge, uint8_t *report_data,
                        cc_error *err) {
    if (!is(self, "relay")) {
        return cc_tls_report_data(self->tls, challenge, report_data, err);
    }
    cc_public_key key;
    uint8_t exporter[CC_EXPORTER_SIZE];
    return cc_tls_guest_key(self->tls, &key, err) && cc_random(exporter, sizeof exporter, err) &&
           cc_binding_of_connection(exporter, challenge, &key, report_data, err);
}

static bool make_answer(const rogue *self, cc_challenge challenge, cc_buffer *out, cc_error *err) {
    if (is(self, "replay")) {
        return cc_file_read("answer", CC_OPENING_MAX, out, err);
    }
    challenge.nonce[0] ^= is(self, "stale");
    uint8_t report_data[CC_BINDING_CONNECTION_SIZE];
    if (!bind_report(self, &challenge, report_data, err) ||
        !cc_buffer_append(out, CC_BYTES_OF(challenge.nonce), err) ||
        !(cc_tee_is_tdx(self->vm.tee)
              ? cc_processor_td_quote(self->processor, report_data, out, err)
              : cc_processor_snp_report(self->processor, report_data, 0, out, err))) {
        return false;
    }
    if (is(self, "noise")) {
        return cc_random(out->data + CC_NONCE_SIZE, out->len - CC_NONCE_SIZE, err);
    }
    return !is(self, "honest") || cc_file_replace("answer", cc_buffer_bytes(out), 0600, err);
}

/* The far end of each stream stays open until this program ends. */
static int accept_stream(void *context, cc_service service) {
    rogue *self = context;
    if (service != CC_SERVICE_EGRESS && is(self, "babble")) {
        return open("script", O_RDONLY | O_CLOEXEC);
    }
    if (service != CC_SERVICE_EGRESS) {
        return CC_MOVE_FD(self->call);
    }
    cc_error err;
    int near = -1;
    int far = -1;
    bool first = self->egress_streams++ == 0;
    return cc_socket_pair(SOCK_STREAM, &near, &far, &err) &&
                   (!first || cc_frame_write(far, CC_EGRESS_TRUSTED, (cc_bytes){0}, CC_NEVER, &err))
               ? near
               : -1;
}

/* Claims to be ready, and listens until the broker hangs up, or has made a first call that is not
 * babbled at. */
static bool serve(rogue *self, cc_error *err) {
    CC_AUTO(cc_mux) *mux = NULL;
    CC_AUTO(cc_buffer) heard = {0};
    CC_AUTO(cc_buffer) storage = {0};
    CC_AUTO_CLOSE int listener = -1;
    cc_frame frame;
    /* Unasked, so that a broker which skipped the session would go on. */
    (void)!cc_tls_send(self->tls, CC_OPENING_READY, (cc_bytes){0}, CC_NEVER, err);
    bool called = cc_tls_receive(self->tls, CC_NEVER, &heard, &frame, err) &&
                  cc_socket_pair(SOCK_STREAM, &self->call, &listener, err) &&
                  cc_mux_new(self->tls, accept_stream, self, &mux, err) &&
                  cc_mux_run(mux, listener, CC_NEVER, err) &&
                  cc_frame_read(listener, CC_LINK_FRAME_MAX, cc_deadline_in(PATIENCE_MS), &storage,
                                &frame, err);
    return (!called || cc_buffer_append(&heard, frame.payload, err)) &&
           cc_file_replace("received", cc_buffer_bytes(&heard), 0600, err);
}

static bool run(rogue *self, cc_error *err) {
    CC_AUTO(SSL_CTX) *context = NULL;
    CC_AUTO(cc_buffer) storage = {0};
    CC_AUTO(cc_buffer) answer = {0};
    cc_frame frame;
    cc_challenge challenge;
    return launch(self, err) && cc_tls_guest_context(&context, err) &&
           cc_tls_start(context, LINK, CC_NEVER, &self->tls, err) &&
           cc_tls_receive(self->tls, CC_NEVER, &storage, &frame, err) &&
           cc_challenge_parse(frame.payload, &challenge, err) &&
           make_answer(self, challenge, &answer, err) &&
           cc_tls_send(self->tls, CC_OPENING_EVIDENCE, cc_buffer_bytes(&answer), CC_NEVER, err) &&
           serve(self, err);
}

int main(int argc, char **argv) {
    if (argc < 3 || chdir(argv[2]) != 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR) {
        (void)fputs("usage: rogue-guest MODE FOLDER\n", stderr);
        return 2;
    }
    CC_AUTO(rogue) self = {.mode = argv[1], .call = -1};
    cc_error err;
    if (!run(&self, &err)) {
        (void)fprintf(stderr, "rogue-guest: %s\n", err.message);
        return 1;
    }
    return 0;
}
