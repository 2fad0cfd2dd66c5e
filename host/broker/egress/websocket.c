#include "host/broker/egress/websocket.h"

#define FINAL 0x80
#define RESERVED 0x70
#define CONTROL 0x08
#define OPCODE 0x0f
#define CONTINUATION 0
#define MASKED 0x80
#define SHORT_MAX 125
#define LENGTH_16 126
#define LENGTH_64 127

void cc_websocket_drop(cc_websocket *socket) {
    cc_buffer_drop(&socket->partial);
}

static size_t extended_size(uint8_t length) {
    return length == LENGTH_16 ? 2 : length == LENGTH_64 ? 8 : 0;
}

static bool append_frame(uint8_t first, cc_bytes payload, cc_buffer *out, cc_error *err) {
    uint8_t header[10] = {first, payload.len <= SHORT_MAX    ? (uint8_t)payload.len
                                 : payload.len <= UINT16_MAX ? LENGTH_16
                                                             : LENGTH_64};
    cc_store_be(header + 2, extended_size(header[1]), payload.len);
    return cc_buffer_append(out, (cc_bytes){header, 2 + extended_size(header[1])}, err) &&
           cc_buffer_append(out, payload, err);
}

static bool take_data(cc_websocket *socket, cc_redactor *redactor, cc_bytes *in, cc_buffer *out,
                      cc_error *err) {
    cc_bytes data;
    CC_AUTO(cc_buffer) clean = {0};
    if (!cc_read_bytes(in, "a payload", socket->left < in->len ? socket->left : in->len, &data,
                       err)) {
        return false;
    }
    socket->left -= data.len;
    socket->in_data = socket->left > 0;
    bool ends = !socket->in_data && socket->last;
    if ((data.len > 0 && !cc_redactor_feed(redactor, data, &clean, err)) ||
        (ends && !cc_redactor_feed(redactor, (cc_bytes){0}, &clean, err))) {
        return false;
    }
    if (clean.len == 0 && !ends) {
        return true;
    }
    uint8_t first = socket->opcode | (ends ? FINAL : 0);
    socket->opcode = CONTINUATION;
    socket->in_message = !ends;
    return append_frame(first, cc_buffer_bytes(&clean), out, err);
}

static bool begin_data(cc_websocket *socket, uint8_t first, uint8_t length, cc_bytes extended,
                       cc_error *err) {
    if (((first & OPCODE) == CONTINUATION) != socket->in_message) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a WebSocket fragment is out of order");
    }
    socket->opcode = socket->in_message ? socket->opcode : first & OPCODE;
    socket->in_data = socket->in_message = true;
    socket->last = (first & FINAL) != 0;
    socket->left = extended.len == 0 ? length : 0;
    for (size_t i = 0; i < extended.len; i++) {
        socket->left = socket->left << 8 | extended.data[i];
    }
    return true;
}

/* Acts on `partial` if it is a whole header of a data frame, or a whole control frame. */
static bool take_partial(cc_websocket *socket, cc_redactor *redactor, cc_buffer *out,
                         cc_error *err) {
    cc_bytes in = cc_buffer_bytes(&socket->partial);
    uint8_t first = 0;
    uint8_t length = 0;
    if (!cc_read_u8(&in, "an opcode", &first, err) || !cc_read_u8(&in, "a length", &length, err)) {
        return true;
    }
    bool control = (first & CONTROL) != 0;
    if ((first & RESERVED) != 0 || (length & MASKED) != 0 || (control && length > SHORT_MAX)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a WebSocket frame is masked or has an extension");
    }
    if (in.len < (control ? length : extended_size(length))) {
        return true;
    }
    if (!(control ? append_frame(first, in, out, err)
                  : begin_data(socket, first, length, in, err))) {
        return false;
    }
    if (control) {
        cc_redactor_mask(redactor, out->data + out->len - in.len, in.len);
    }
    cc_buffer_set_len(&socket->partial, 0);
    return true;
}

bool cc_websocket_feed(cc_websocket *socket, cc_redactor *redactor, cc_bytes piece, cc_buffer *out,
                       cc_error *err) {
    while (piece.len > 0) {
        cc_bytes byte;
        if (!socket->in_data && !(cc_read_bytes(&piece, "a header", 1, &byte, err) &&
                                  cc_buffer_append(&socket->partial, byte, err) &&
                                  take_partial(socket, redactor, out, err))) {
            return false;
        }
        if (socket->in_data && !take_data(socket, redactor, &piece, out, err)) {
            return false;
        }
    }
    return true;
}
