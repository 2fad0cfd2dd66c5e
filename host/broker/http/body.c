#include "host/broker/http/body.h"

#include <openssl/crypto.h>
#include <string.h>

#include "host/broker/http/syntax.h"

#define DIGITS_MAX 15 /* So that a size cannot overflow. */
#define LINE_MAX_LEN ((size_t)4 << 10)

static bool parse_size(cc_bytes digits, int base, uint64_t *out, cc_error *err) {
    bool valid = digits.len > 0 && digits.len <= DIGITS_MAX;
    *out = 0;
    for (size_t i = 0; valid && i < digits.len; i++) {
        int digit = OPENSSL_hexchar2int(digits.data[i]);
        valid = digit >= 0 && digit < base;
        *out = valid ? *out * (uint64_t)base + (uint64_t)digit : 0;
    }
    return valid || CC_FAIL(err, CC_ERR_MALFORMED,
                            "a body's or chunk's size is 1 to %d digits alone", DIGITS_MAX);
}

bool cc_http_body_begin(const cc_http_head *head, const char *method, cc_http_body *out,
                        cc_error *err) {
    const char *length = cc_http_get(head, "Content-Length");
    const char *coding = cc_http_get(head, "Transfer-Encoding");
    if (cc_http_count(head, "Content-Length") + cc_http_count(head, "Transfer-Encoding") > 1) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "a message has one Content-Length or one Transfer-Encoding, and no more");
    }
    if (coding != NULL && (head->http_1_0 || strcasecmp(coding, "chunked") != 0)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the only transfer coding is HTTP/1.1's chunked");
    }
    cc_http_body body = {.framing = CC_HTTP_SIZED};
    if (length != NULL && !parse_size(cc_bytes_of_text(length), 10, &body.left, err)) {
        return false;
    }
    if (method != NULL && (strcmp(method, "HEAD") == 0 || head->status < 200 ||
                           head->status == 204 || head->status == 304)) {
        body.left = 0;
    } else if (coding != NULL) {
        body.framing = CC_HTTP_CHUNKED;
    } else if (method != NULL && length == NULL) {
        body.framing = CC_HTTP_UNTIL_CLOSE;
    }
    body.done = body.framing == CC_HTTP_SIZED && body.left == 0;
    *out = body;
    return true;
}

static bool follow_line(cc_http_body *body, cc_bytes line, cc_error *err) {
    if (body->next_line == CC_HTTP_AT_DATA_END) {
        body->next_line = CC_HTTP_AT_SIZE;
        return line.len == 0 || CC_FAIL(err, CC_ERR_MALFORMED, "a chunk is longer than its size");
    }
    if (body->next_line == CC_HTTP_AT_TRAILER) {
        body->done = line.len == 0;
        body->trailer_len += line.len;
        return body->trailer_len <= CC_HTTP_HEAD_MAX ||
               CC_FAIL(err, CC_ERR_MALFORMED, "trailers are at most %zu bytes", CC_HTTP_HEAD_MAX);
    }
    if (!parse_size(cc_http_take_until(&line, ';'), 16, &body->left, err)) {
        return false;
    }
    body->next_line = body->left == 0 ? CC_HTTP_AT_TRAILER : CC_HTTP_AT_DATA_END;
    return true;
}

/* Consumes the lines between two chunks, as far as they have arrived. */
static bool take_lines(cc_http_body *body, cc_bytes *in, cc_error *err) {
    for (bool whole = true; whole && body->left == 0 && !body->done;) {
        cc_bytes line;
        if (!cc_http_take_line(in, &line, &whole, err)) {
            return false;
        }
        if (line.len > LINE_MAX_LEN) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "a line of a chunked body is at most %zu bytes",
                           LINE_MAX_LEN);
        }
        if (whole && !follow_line(body, line, err)) {
            return false;
        }
    }
    return true;
}

bool cc_http_body_take(cc_http_body *body, cc_bytes *in, bool ended, cc_bytes *piece,
                       cc_error *err) {
    if (body->framing == CC_HTTP_UNTIL_CLOSE) {
        body->done = ended && in->len == 0;
        return cc_read_bytes(in, "the body", in->len, piece, err);
    }
    if ((body->framing == CC_HTTP_CHUNKED && !take_lines(body, in, err)) ||
        !cc_read_bytes(in, "the body", body->left < in->len ? body->left : in->len, piece, err)) {
        return false;
    }
    body->left -= piece->len;
    body->done |= body->framing == CC_HTTP_SIZED && body->left == 0;
    return piece->len > 0 || body->done || !ended ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE, "the connection closed in the middle of a body");
}

bool cc_http_body_next(cc_http_body *body, cc_wire *wire, cc_bytes *piece, cc_error *err) {
    cc_bytes in = cc_wire_pending(wire);
    if (!cc_http_body_take(body, &in, wire->ended, piece, err)) {
        return false;
    }
    cc_wire_consume(wire, cc_wire_pending(wire).len - in.len);
    return true;
}

bool cc_http_body_read(cc_http_body *body, cc_wire *wire, cc_deadline deadline, cc_bytes *piece,
                       cc_error *err) {
    while (cc_http_body_next(body, wire, piece, err)) {
        if (piece->len > 0 || body->done) {
            return true;
        }
        if (!cc_wire_fill(wire, deadline, err)) {
            return false;
        }
    }
    return false;
}

bool cc_http_chunk_append(cc_buffer *out, cc_bytes piece, cc_error *err) {
    return cc_buffer_printf(out, err, "%zx\r\n", piece.len) && cc_buffer_append(out, piece, err) &&
           cc_buffer_append(out, cc_bytes_of_text("\r\n"), err);
}
