#include "host/broker/api/reply.h"

#include <inttypes.h>

#include "common/base64.h"
#include "host/broker/api/routes.h"
#include "host/broker/http/syntax.h"

#define WHOLE_REPLY_MS 60000
#define STALL_MS 3600000 /* For one piece of a stream. */

/* Never 502 or 503, which clients retry: a refused guest must not be launched again unasked. */
static const struct {
    unsigned status;
    const char *connect_code;
} errors[] =
    {
        [CC_ERR_INTERNAL] = {500, "internal"},
        [CC_ERR_USAGE] = {400, "invalid_argument"},
        [CC_ERR_MALFORMED] = {400, "invalid_argument"},
        [CC_ERR_UNTRUSTED] = {403, "permission_denied"},
        [CC_ERR_SYSTEM] = {500, "internal"},
        [CC_ERR_UNAVAILABLE] = {500, "unavailable"},
        [CC_ERR_TIMEOUT] = {500, "deadline_exceeded"},
        [CC_ERR_NOT_FOUND] = {404, "not_found"},
        [CC_ERR_CONFLICT] = {409, "aborted"},
        [CC_ERR_LIMIT] = {429, "resource_exhausted"},
},
  refusals[] = {
      {401, "unauthenticated"},    {403, "permission_denied"},  {404, "not_found"},
      {405, "unimplemented"},      {408, "deadline_exceeded"},  {409, "already_exists"},
      {413, "resource_exhausted"}, {429, "resource_exhausted"}, {501, "unimplemented"},
      {502, "unavailable"},        {504, "deadline_exceeded"},  {507, "resource_exhausted"},
};

unsigned cc_reply_status_of(const cc_exchange *exchange, const cc_error *cause) {
    return exchange->refusal != 0 ? exchange->refusal : errors[cause->code].status;
}

json_t *cc_connect_error(const cc_exchange *exchange, const cc_error *cause) {
    const char *code = errors[cause->code].connect_code;
    for (size_t i = 0; i < CC_COUNT(refusals); i++) {
        code = refusals[i].status == exchange->refusal ? refusals[i].connect_code : code;
    }
    return json_pack("{s:s, s:s}", "code", code, "message", cause->message);
}

static json_t *error_body(const cc_exchange *exchange, unsigned status, const cc_error *cause) {
    bool to_port = exchange->sandbox_id[0] != '\0' && exchange->port != CC_ENVD_PORT;
    if (status == 502) {
        return json_pack("{s:i, s:s, s:s, s:o*}", "code", 502, "message", cause->message,
                         "sandboxId", exchange->sandbox_id, "port",
                         to_port ? json_integer(exchange->port) : NULL);
    }
    bool rpc = exchange->request.target != NULL && cc_route_is_rpc(exchange->request.target);
    return rpc && !to_port
               ? cc_connect_error(exchange, cause)
               : json_pack("{s:i, s:s}", "code", (int)status, "message", cause->message);
}

bool cc_reply_error(cc_exchange *exchange, const cc_error *cause, cc_error *err) {
    unsigned status = cc_reply_status_of(exchange, cause);
    return cc_reply_json(exchange, status, error_body(exchange, status, cause), err);
}

bool cc_reply_header(cc_exchange *exchange, const char *name, const char *value, cc_error *err) {
    return cc_http_is_token(cc_bytes_of_text(name)) && cc_http_is_value(cc_bytes_of_text(value))
               ? cc_buffer_printf(&exchange->reply.headers, err, "%s: %s\r\n", name, value)
               : CC_FAIL(err, CC_ERR_INTERNAL, "a reply's header holds a control character");
}

bool cc_reply_bytes(cc_exchange *exchange, unsigned status, const char *type, cc_buffer *body,
                    cc_error *err) {
    if (exchange->reply.progress != CC_REPLY_UNSENT) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "the reply has begun already");
    }
    cc_buffer_drop(&exchange->reply.content);
    exchange->reply.content = cc_buffer_move(body);
    exchange->reply.status = status;
    exchange->reply.type = type;
    return true;
}

bool cc_reply_json(cc_exchange *exchange, unsigned status, json_t *json, cc_error *err) {
    CC_AUTO(json_t) *owned = json;
    CC_AUTO(cc_buffer) text = {0};
    return cc_json_dump(owned, JSON_COMPACT, &text, err) &&
           cc_reply_bytes(exchange, status, "application/json", &text, err);
}

bool cc_reply_page(cc_exchange *exchange, json_t *items, const char *next, cc_error *err) {
    CC_AUTO(json_t) *owned = items;
    CC_AUTO(cc_buffer) token = {0};
    return (next == NULL ||
            (cc_base64url_encode(cc_bytes_of_text(next), &token, err) &&
             cc_reply_header(exchange, "X-Next-Token", cc_buffer_text(&token), err))) &&
           cc_reply_json(exchange, 200, CC_MOVE(owned), err);
}

bool cc_reply_nothing(cc_exchange *exchange, cc_error *err) {
    return cc_reply_bytes(exchange, 204, NULL, &(cc_buffer){0}, err);
}

static bool is_chunked(const cc_exchange *exchange) {
    return exchange->reply.left == CC_LENGTH_UNKNOWN && !exchange->request.http_1_0;
}

/* Skips what has arrived of a body that the handler did not want. Any more ends the connection. */
static bool is_body_read(cc_exchange *exchange) {
    cc_error ignored;
    cc_bytes piece = {0};
    while (!exchange->reader.done &&
           cc_http_body_next(&exchange->reader, exchange->wire, &piece, &ignored) &&
           piece.len > 0) {
    }
    return exchange->reader.done;
}

static bool format_head(cc_exchange *exchange, cc_buffer *out, cc_error *err) {
    unsigned status = exchange->reply.status;
    const char *type = exchange->reply.type;
    uint64_t length = exchange->reply.left;
    exchange->reply.closes |= !cc_http_keeps_alive(&exchange->request);
    return (type == NULL || cc_reply_header(exchange, "Content-Type", type, err)) &&
           cc_buffer_printf(out, err,
                            "HTTP/1.1 %u %s\r\n"
                            "Cache-Control: no-store\r\n"
                            "Content-Security-Policy: %s\r\n"
                            "X-Content-Type-Options: nosniff\r\n%s%s%s",
                            status, cc_http_phrase(status),
                            exchange->reply.policy ?: CC_INERT_POLICY,
                            exchange->reply.closes ? "Connection: close\r\n" : "",
                            is_chunked(exchange) ? "Transfer-Encoding: chunked\r\n" : "",
                            cc_buffer_text(&exchange->reply.headers)) &&
           (length == CC_LENGTH_UNKNOWN || status == 204 || status == 304 ||
            cc_buffer_printf(out, err, "Content-Length: %" PRIu64 "\r\n", length)) &&
           cc_buffer_printf(out, err, "\r\n");
}

static bool is_head_request(const cc_exchange *exchange) {
    return exchange->request.method != NULL && strcmp(exchange->request.method, "HEAD") == 0;
}

/* The broker's own user may stall for as long as the sandbox lives, as one at a pager does. */
static bool send_streamed(cc_exchange *exchange, cc_bytes bytes, cc_error *err) {
    return cc_wire_write(exchange->wire, bytes,
                         exchange->caller.local ? CC_NEVER : cc_deadline_in(STALL_MS), err);
}

bool cc_reply_begin(cc_exchange *exchange, unsigned status, const char *type, uint64_t length,
                    cc_error *err) {
    CC_AUTO(cc_buffer) head = {0};
    if (!cc_reply_bytes(exchange, status, type, &(cc_buffer){0}, err)) {
        return false;
    }
    exchange->reply.progress = CC_REPLY_STREAMING;
    exchange->reply.left = length;
    return format_head(exchange, &head, err) &&
           send_streamed(exchange, cc_buffer_bytes(&head), err);
}

/* An empty piece is the last. */
static bool send_piece(cc_exchange *exchange, cc_bytes piece, cc_error *err) {
    uint64_t *left = &exchange->reply.left;
    if (exchange->reply.progress != CC_REPLY_STREAMING ||
        (*left != CC_LENGTH_UNKNOWN && (piece.len == 0 ? *left > 0 : piece.len > *left))) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "the reply is not of the length that it announced");
    }
    *left -= *left == CC_LENGTH_UNKNOWN ? 0 : piece.len;
    if (is_head_request(exchange)) {
        return true;
    }
    if (!is_chunked(exchange)) {
        return send_streamed(exchange, piece, err);
    }
    cc_buffer *chunk = &exchange->reply.content;
    cc_buffer_set_len(chunk, 0);
    return cc_http_chunk_append(chunk, piece, err) &&
           send_streamed(exchange, cc_buffer_bytes(chunk), err);
}

bool cc_reply_write(cc_exchange *exchange, cc_bytes piece, cc_error *err) {
    return piece.len == 0 || send_piece(exchange, piece, err);
}

bool cc_reply_end(cc_exchange *exchange, cc_error *err) {
    if (!send_piece(exchange, (cc_bytes){0}, err)) {
        return false;
    }
    exchange->reply.progress = CC_REPLY_SENT;
    return true;
}

bool cc_reply_flush(cc_exchange *exchange, cc_error *err) {
    exchange->reply.closes = exchange->reply.closes || !is_body_read(exchange);
    if (exchange->reply.progress == CC_REPLY_SENT) {
        return true;
    }
    if (exchange->reply.progress == CC_REPLY_STREAMING || exchange->reply.status == 0) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "the reply is unfinished");
    }
    CC_AUTO(cc_buffer) message = {0};
    exchange->reply.left = exchange->reply.content.len;
    return format_head(exchange, &message, err) &&
           (is_head_request(exchange) ||
            cc_buffer_append(&message, cc_buffer_bytes(&exchange->reply.content), err)) &&
           cc_wire_write(exchange->wire, cc_buffer_bytes(&message), cc_deadline_in(WHOLE_REPLY_MS),
                         err);
}
