#include "guest-init/opening.h"

#include "attestation/collect/collect.h"
#include "guest-init/log.h"

static const cc_collect_options any_interface = {0};

bool cc_opening_check_device(cc_error *err) {
    cc_collect_tee tee;
    return cc_collect_detect(&any_interface, &tee, err) ||
           CC_FAIL(err, err->code, "no report device: this is not an SEV-SNP or TDX guest");
}

static bool receive(SSL *tls, cc_opening_type type, cc_buffer *payload, cc_error *err) {
    cc_frame frame;
    if (!cc_tls_receive(tls, CC_NEVER, payload, &frame, err)) {
        return false;
    }
    return frame.type == type ||
           CC_FAIL(err, CC_ERR_MALFORMED, "expected message %d, got %d", type, frame.type);
}

static bool read_peer(SSL *tls, cc_peer *out, cc_error *err) {
    return cc_tls_broker_ca(tls, &out->ca, err) && cc_tls_guest_key(tls, &out->own_key, err) &&
           cc_tls_exporter(tls, out->exporter, err);
}

static bool check_broker(const cc_peer *peer, const cc_challenge *challenge,
                         const cc_collected *evidence, cc_error *err) {
    cc_launch_binding own;
    uint8_t named[CC_COLLECT_BINDING_MAX];
    if (!cc_collect_binding(&any_interface, evidence, &own, err) ||
        !cc_binding_of_launch(&peer->ca, challenge->launch_id, own.len, named, err)) {
        return false;
    }
    return cc_bytes_equal((cc_bytes){own.bytes, own.len}, (cc_bytes){named, own.len}) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED, "my %s does not name this broker and launch id",
                   own.tee == CC_COLLECT_SNP ? "HOST_DATA" : "MRCONFIGID");
}

/* Appends the payload of the evidence frame. */
static bool answer(const cc_peer *peer, cc_bytes asked, cc_buffer *reply, cc_error *err) {
    cc_challenge challenge;
    uint8_t report_data[CC_BINDING_CONNECTION_SIZE];
    CC_AUTO(cc_collected) evidence = {0};
    if (!cc_challenge_parse(asked, &challenge, err) ||
        !cc_binding_of_connection(peer->exporter, &challenge, &peer->own_key, report_data, err) ||
        !cc_collect_evidence(&any_interface, report_data, &evidence, err) ||
        !check_broker(peer, &challenge, &evidence, err)) {
        return false;
    }
    cc_guest_log("%zu bytes of %s evidence through %s", evidence.bytes.len,
                 cc_collect_tee_name(evidence.tee), cc_collect_interface_name(evidence.interface));
    return cc_buffer_append(reply, CC_BYTES_OF(challenge.nonce), err) &&
           cc_buffer_append(reply, cc_buffer_bytes(&evidence.bytes), err);
}

bool cc_opening_attest(SSL *tls, cc_peer *peer, cc_error *err) {
    CC_AUTO(cc_buffer) asked = {0};
    CC_AUTO(cc_buffer) reply = {0};
    return receive(tls, CC_OPENING_CHALLENGE, &asked, err) && read_peer(tls, peer, err) &&
           answer(peer, cc_buffer_bytes(&asked), &reply, err) &&
           cc_tls_send(tls, CC_OPENING_EVIDENCE, cc_buffer_bytes(&reply), CC_NEVER, err);
}

bool cc_opening_repeat(SSL *tls, cc_peer *peer, cc_error *err) {
    cc_public_key ca;
    CC_AUTO(cc_buffer) payload = {0};
    return cc_tls_broker_ca(tls, &ca, err) &&
           (cc_bytes_equal(CC_BYTES_OF(ca.bytes), CC_BYTES_OF(peer->ca.bytes)) ||
            CC_FAIL(err, CC_ERR_UNTRUSTED, "this broker is of another deployment than mine")) &&
           cc_opening_attest(tls, peer, err) && receive(tls, CC_OPENING_CONTINUE, &payload, err) &&
           cc_tls_send(tls, CC_OPENING_READY, (cc_bytes){0}, CC_NEVER, err);
}

void cc_opening_renew(int stream, const cc_peer *peer) {
    cc_error err;
    cc_error unsent;
    cc_frame asked;
    CC_AUTO(cc_buffer) storage = {0};
    CC_AUTO(cc_buffer) reply = {0};
    bool answered = cc_frame_read(stream, CC_OPENING_MAX, CC_NEVER, &storage, &asked, &err) &&
                    answer(peer, asked.payload, &reply, &err);
    (void)!cc_frame_write(stream, answered ? CC_OPENING_EVIDENCE : CC_OPENING_FAILURE,
                          answered ? cc_buffer_bytes(&reply) : cc_bytes_of_text(err.message),
                          CC_NEVER, &unsent);
}

bool cc_opening_receive_session(SSL *tls, cc_session *out, cc_error *err) {
    CC_AUTO(cc_buffer) payload = {0};
    CC_AUTO(json_t) *json = NULL;
    json_int_t time_ms = 0;
    json_t *disks = NULL;
    if (!receive(tls, CC_OPENING_SESSION, &payload, err) ||
        !cc_json_parse(cc_buffer_bytes(&payload), "the session", &json, err) ||
        !cc_json_unpack(json, "the session", err, "{s:I, s:o !}", "time_ms", &time_ms, "disks",
                        &disks)) {
        return false;
    }
    *out = (cc_session){.time_ms = time_ms, .disks = json_incref(disks)};
    return true;
}

void cc_opening_report_failure(SSL *tls, const cc_error *cause) {
    cc_error ignored;
    if (!cc_tls_send(tls, CC_OPENING_FAILURE, cc_bytes_of_text(cause->message), CC_NEVER,
                     &ignored)) {
        cc_guest_log("%s", cause->message);
    }
}
