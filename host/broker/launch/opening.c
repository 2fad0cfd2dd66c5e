#include "host/broker/launch/opening.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "common/io.h"

#define TLS_HANDSHAKE_RECORD 22 /* RFC 8446, section 5.1. */
#define GUEST_TEXT_MAX 400

void cc_answer_drop(cc_answer *answer) {
    cc_buffer_drop(&answer->evidence);
}

/* A guest that cannot start TLS says why in one plain line. */
static bool explain_plain_text(int port, cc_deadline deadline, cc_error *err) {
    const size_t prefix_len = strlen(CC_PLAIN_FAILURE_PREFIX);
    char line[GUEST_TEXT_MAX] = {0};
    for (size_t i = 0; i + 1 < sizeof line; i++) {
        if (!cc_io_read_exact(port, &line[i], 1, deadline, err) || line[i] == '\n' ||
            (i < prefix_len && line[i] != CC_PLAIN_FAILURE_PREFIX[i])) {
            line[i] = '\0';
            break;
        }
    }
    return strlen(line) > prefix_len
               ? CC_FAIL(err, CC_ERR_MALFORMED, "the guest, unattested, says: %s",
                         line + prefix_len)
               : CC_FAIL(err, CC_ERR_MALFORMED,
                         "garbage on the guest's port, where a TLS handshake was expected");
}

bool cc_opening_accept(SSL_CTX *context, int port, cc_deadline deadline, SSL **out, cc_error *err) {
    uint8_t first = 0;
    if (!cc_io_wait(port, POLLIN, deadline, err)) {
        return false;
    }
    if (recv(port, &first, 1, MSG_PEEK | MSG_DONTWAIT) != 1) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the VM stopped before its guest answered");
    }
    if (first != TLS_HANDSHAKE_RECORD) {
        return explain_plain_text(port, deadline, err);
    }
    return cc_tls_start(context, port, deadline, out, err) ||
           CC_FAIL_CONTEXT(err, "%s",
                           err->code == CC_ERR_MALFORMED ? "garbage on the guest's port"
                                                         : "the guest's handshake");
}

/* `refusal` introduces the guest's text if it sent a failure instead. */
static bool check_type(const cc_frame *frame, cc_opening_type type, const char *refusal,
                       cc_error *err) {
    if (frame->type == CC_OPENING_FAILURE) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "%s: %.*s", refusal,
                       frame->payload.len < GUEST_TEXT_MAX ? (int)frame->payload.len
                                                           : GUEST_TEXT_MAX,
                       (const char *)frame->payload.data);
    }
    return frame->type == type ||
           CC_FAIL(err, CC_ERR_MALFORMED, "the guest sent message %d, not %d", frame->type, type);
}

static bool receive(SSL *tls, cc_opening_type type, const char *refusal, cc_deadline deadline,
                    cc_buffer *payload, cc_error *err) {
    cc_frame frame;
    return cc_tls_receive(tls, deadline, payload, &frame, err)
               ? check_type(&frame, type, refusal, err)
               : CC_FAIL_CONTEXT(err, "waiting for the guest");
}

/* Appends the payload of a new challenge, and works out the report data that answers it. */
static bool draw_challenge(const uint8_t exporter[CC_EXPORTER_SIZE],
                           const uint8_t launch_id[CC_LAUNCH_ID_SIZE], cc_answer *answer,
                           cc_buffer *payload, cc_error *err) {
    cc_challenge *challenge = &answer->challenge;
    answer->challenged = cc_deadline_in(0);
    memcpy(answer->exporter, exporter, sizeof answer->exporter);
    memcpy(challenge->launch_id, launch_id, sizeof challenge->launch_id);
    return cc_random(challenge->nonce, sizeof challenge->nonce, err) &&
           cc_binding_of_connection(exporter, challenge, &answer->guest_key, answer->report_data,
                                    err) &&
           cc_challenge_append(challenge, payload, err);
}

static bool take_evidence(cc_bytes in, cc_answer *answer, cc_error *err) {
    return cc_read_copy(&in, "the guest's nonce", CC_NONCE_SIZE, answer->answered_nonce, err) &&
           cc_buffer_append(&answer->evidence, in, err);
}

bool cc_opening_challenge(SSL *tls, const uint8_t launch_id[CC_LAUNCH_ID_SIZE],
                          cc_deadline deadline, cc_answer *answer, cc_error *err) {
    uint8_t exporter[CC_EXPORTER_SIZE];
    CC_AUTO(cc_buffer) payload = {0};
    return cc_tls_guest_key(tls, &answer->guest_key, err) && cc_tls_exporter(tls, exporter, err) &&
           draw_challenge(exporter, launch_id, answer, &payload, err) &&
           cc_tls_send(tls, CC_OPENING_CHALLENGE, cc_buffer_bytes(&payload), deadline, err) &&
           receive(tls, CC_OPENING_EVIDENCE, "the guest, unattested, refuses", deadline, &payload,
                   err) &&
           take_evidence(cc_buffer_bytes(&payload), answer, err);
}

bool cc_opening_challenge_again(int stream, const uint8_t exporter[CC_EXPORTER_SIZE],
                                const uint8_t launch_id[CC_LAUNCH_ID_SIZE], cc_deadline deadline,
                                cc_answer *answer, cc_error *err) {
    CC_AUTO(cc_buffer) payload = {0};
    cc_frame frame;
    if (!draw_challenge(exporter, launch_id, answer, &payload, err) ||
        !cc_frame_write(stream, CC_OPENING_CHALLENGE, cc_buffer_bytes(&payload), deadline, err) ||
        !cc_frame_read(stream, CC_OPENING_MAX, deadline, &payload, &frame, err)) {
        return false;
    }
    /* A security processor that is busy now may answer later. */
    return check_type(&frame, CC_OPENING_EVIDENCE, "the guest has no evidence", err)
               ? take_evidence(frame.payload, answer, err)
               : CC_FAIL(err, CC_ERR_UNAVAILABLE, "%s", err->message);
}

bool cc_opening_continue_session(SSL *tls, cc_deadline deadline, cc_error *err) {
    CC_AUTO(cc_buffer) payload = {0};
    return cc_tls_send(tls, CC_OPENING_CONTINUE, (cc_bytes){0}, deadline, err) &&
           receive(tls, CC_OPENING_READY, "the guest could not continue", deadline, &payload, err);
}

bool cc_opening_start_session(SSL *tls, json_t *disks, cc_deadline deadline, cc_error *err) {
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_REALTIME, &now);
    CC_AUTO(json_t) *session = NULL;
    CC_AUTO(cc_buffer) payload = {0};
    return cc_json_pack(&session, err, "{s:I, s:O}", "time_ms",
                        (json_int_t)now.tv_sec * 1000 + now.tv_nsec / 1000000, "disks", disks) &&
           cc_json_dump(session, JSON_COMPACT, &payload, err) &&
           cc_tls_send(tls, CC_OPENING_SESSION, cc_buffer_bytes(&payload), deadline, err) &&
           receive(tls, CC_OPENING_READY, "the guest could not start its workload", deadline,
                   &payload, err);
}
