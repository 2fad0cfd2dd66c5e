#include "host/link/greeting.h"

void cc_greeting_drop(cc_greeting *greeting) {
    SSL_free(CC_MOVE(greeting->tls));
    cc_close(&greeting->link);
}

static bool send_frame(cc_greeting *self, cc_link_type type, const json_t *payload,
                       cc_deadline deadline, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    if (payload != NULL && !cc_json_dump(payload, JSON_COMPACT, &text, err)) {
        return false;
    }
    cc_bytes bytes = cc_buffer_bytes(&text);
    return self->tls != NULL ? cc_tls_send(self->tls, (cc_opening_type)type, bytes, deadline, err)
                             : cc_frame_write(self->link, (uint8_t)type, bytes, deadline, err);
}

/* OpenSSL does not read ahead unless asked to, so the bytes after the frame stay in the socket. */
static bool receive_frame(cc_greeting *self, cc_deadline deadline, cc_buffer *storage,
                          cc_frame *out, cc_error *err) {
    return self->tls != NULL
               ? cc_tls_receive(self->tls, deadline, storage, out, err)
               : cc_frame_read(self->link, CC_OPENING_MAX, deadline, storage, out, err);
}

static bool meet_broker(cc_greeting *self, const cc_public_key *ca, cc_deadline deadline,
                        cc_error *err) {
    CC_AUTO(SSL_CTX) *context = NULL;
    cc_public_key shown;
    return cc_tls_guest_context(&context, err) &&
           cc_tls_start(context, self->link, deadline, &self->tls, err) &&
           cc_tls_broker_ca(self->tls, &shown, err) &&
           (cc_bytes_equal(CC_BYTES_OF(shown.bytes), CC_BYTES_OF(ca->bytes)) ||
            CC_FAIL(err, CC_ERR_UNTRUSTED, "it is a broker of another deployment"));
}

bool cc_greeting_call(cc_greeting *greeting, const cc_public_key *ca, const cc_link_hello *hello,
                      cc_deadline deadline, cc_buffer *storage, cc_frame *answer, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    return (ca == NULL || meet_broker(greeting, ca, deadline, err)) &&
           cc_lease_encode_hello(hello, &json, err) &&
           send_frame(greeting, CC_LINK_HELLO, json, deadline, err) &&
           receive_frame(greeting, deadline, storage, answer, err);
}

bool cc_greeting_hear(cc_greeting *greeting, SSL_CTX *context, cc_deadline deadline,
                      cc_link_hello *out, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    cc_frame frame;
    return (context == NULL ||
            cc_tls_start(context, greeting->link, deadline, &greeting->tls, err)) &&
           receive_frame(greeting, deadline, &storage, &frame, err) &&
           (frame.type == CC_LINK_HELLO || CC_FAIL(err, CC_ERR_MALFORMED, "expected HELLO")) &&
           cc_lease_decode_hello(frame.payload, out, err);
}

bool cc_greeting_answer(cc_greeting *greeting, cc_link_type type, const json_t *payload,
                        cc_error *err) {
    return send_frame(greeting, type, payload, cc_deadline_in(0), err);
}
