/* The client's side of MCP's Streamable HTTP transport. */
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "common/text.h"
#include "host/broker/egress/egress.h"
#include "host/broker/tools/lines.h"
#include "host/broker/tools/sse.h"
#include "host/broker/tools/transport.h"

#define JSON_TYPE "application/json"
#define SESSION_SIZE 4096
#define TICK_MS 100
#define WRITE_TIMEOUT_MS 30000
#define FAREWELL_MS 2000
#define RESUME_DEFAULT_MS 1000
#define RESUME_MIN_MS 50

typedef struct {
    cc_transport base;
    cc_lines lines;
    char session[SESSION_SIZE]; /* It is set with base.version. */
} http;

/* One HTTP request, and its response. */
typedef struct {
    http *self;
    cc_errand *errand;
    cc_line line;
    cc_http_head head;
} trip;

static void trip_drop(trip *it) {
    cc_line_drop(&it->line);
    cc_http_head_drop(&it->head);
}

static bool add_unless_empty(cc_http_head *head, const char *name, const char *value,
                             cc_error *err) {
    return name == NULL || value == NULL || value[0] == '\0' || cc_http_add(head, name, value, err);
}

static bool format_request(const trip *it, const char *method, const json_t *message,
                           const char *last_event, cc_buffer *out, cc_error *err) {
    const cc_tool_server *server = it->self->lines.server;
    const cc_tool_credential *credential = it->errand->credential;
    CC_AUTO(cc_buffer) body = {0};
    if (message != NULL && !cc_json_dump(message, JSON_COMPACT, &body, err)) {
        return false;
    }
    char length[24];
    (void)snprintf(length, sizeof length, "%zu", body.len);
    cc_http_head head = {.method = method,
                         .target = server->target,
                         .count = 4,
                         .fields = {{"Host", server->authority},
                                    {"User-Agent", "cc-sandbox/" CC_VERSION},
                                    {"Accept", JSON_TYPE ", " CC_SSE_TYPE},
                                    {"Accept-Encoding", "identity"}}};
    return (message == NULL || (cc_http_add(&head, "Content-Type", JSON_TYPE, err) &&
                                cc_http_add(&head, "Content-Length", length, err))) &&
           add_unless_empty(&head, "MCP-Session-Id", it->self->session, err) &&
           add_unless_empty(&head, "MCP-Protocol-Version", it->self->base.version, err) &&
           add_unless_empty(&head, "Last-Event-ID", last_event, err) &&
           add_unless_empty(&head, "traceparent", it->errand->traceparent, err) &&
           (credential == NULL ||
            add_unless_empty(&head, credential->header, cc_buffer_text(&credential->value), err)) &&
           cc_http_head_format(&head, out, err) &&
           cc_buffer_append(out, cc_buffer_bytes(&body), err);
}

static bool read_head(trip *it, cc_error *err) {
    while (it->head.status < 200) {
        cc_http_head_drop(&it->head);
        if (!cc_errand_check(it->errand, err) ||
            (!cc_http_head_read(&it->line.wire, CC_HTTP_RESPONSE, cc_deadline_in(TICK_MS),
                                &it->head, err) &&
             err->code != CC_ERR_TIMEOUT)) {
            return false;
        }
    }
    return true;
}

/* No body is quoted, since the agent would take it for the gateway's words. Nor is a redirect
 * followed, which could lead the credential elsewhere. */
static bool check_status(trip *it, cc_error *err) {
    unsigned status = it->head.status;
    if (status < 300) {
        return true;
    }
    /* A POST that is answered with 302 or 303 may have been carried out: RFC 9110, 15.4. */
    it->errand->sent = status >= 500 || status == 302 || status == 303;
    /* The specification says 404. Many servers say 400 of a session that they have forgotten. */
    if ((status == 404 || status == 400) && it->self->session[0] != '\0') {
        it->self->base.broken = true;
        it->errand->outdated = true;
    }
    if (status == 401 || status == 403) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "it refused %s, with status %u",
                       it->self->lines.server->secret == NULL ? "a request without a secret"
                                                              : "the secret",
                       status);
    }
    return CC_FAIL(err, status == 429 || status == 413 ? CC_ERR_LIMIT : CC_ERR_UNAVAILABLE,
                   "it answered with status %u", status);
}

static bool travel(trip *it, const char *method, const json_t *message, const char *last_event,
                   cc_error *err) {
    CC_AUTO(cc_buffer) request = {0};
    cc_errand *errand = it->errand;
    cc_line *line = &it->line;
    if (!format_request(it, method, message, last_event, &request, err) ||
        !cc_lines_take(&it->self->lines, errand->deadline, line, err) ||
        !cc_errand_check(errand, err)) {
        return false;
    }
    errand->sent = true;
    cc_deadline written = {MIN(errand->deadline.at_ms, cc_deadline_in(WRITE_TIMEOUT_MS).at_ms)};
    if (!cc_wire_write(&line->wire, cc_buffer_bytes(&request), written, err) ||
        !read_head(it, err) || !cc_http_body_begin(&it->head, method, &line->body, err)) {
        return false;
    }
    line->keeps_alive = cc_http_keeps_alive(&it->head) && line->body.framing != CC_HTTP_UNTIL_CLOSE;
    return check_status(it, err);
}

/* What becomes of a further request says nothing of the one that the errand is about. */
static bool travel_aside(trip *it, const char *method, const json_t *message,
                         const char *last_event, cc_error *err) {
    cc_errand *errand = it->errand;
    bool sent = errand->sent;
    bool arrived = travel(it, method, message, last_event, err);
    errand->sent = sent;
    errand->outdated = false;
    return arrived;
}

static bool tell(http *self, const json_t *message, cc_errand *errand, cc_error *err) {
    CC_AUTO(trip) it = {self, errand, .line.wire.fd = -1};
    if (!travel_aside(&it, "POST", message, NULL, err)) {
        return false;
    }
    cc_lines_put(&self->lines, &it.line);
    return true;
}

/* An empty piece is the end. */
static bool read_piece(trip *it, cc_bytes *piece, cc_error *err) {
    while (cc_errand_check(it->errand, err)) {
        if (cc_http_body_read(&it->line.body, &it->line.wire, cc_deadline_in(TICK_MS), piece,
                              err)) {
            return true;
        }
        if (err->code != CC_ERR_TIMEOUT) {
            return false;
        }
    }
    return false;
}

static bool read_json(trip *it, json_int_t id, cc_mcp_message *response, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    cc_bytes piece;
    do {
        if (!read_piece(it, &piece, err) || !cc_buffer_append(&text, piece, err)) {
            return false;
        }
        if (text.len > CC_TOOL_MESSAGE_MAX) {
            return CC_FAIL(err, CC_ERR_LIMIT, "it sent a message of more than %zu bytes",
                           CC_TOOL_MESSAGE_MAX);
        }
    } while (piece.len > 0);
    return cc_transport_parse(&text, response, err) &&
           (cc_transport_answers(response, id) ||
            CC_FAIL(err, CC_ERR_MALFORMED, "it answered another request"));
}

/* Leaves *response empty unless this is it. */
static bool take_event(trip *it, cc_buffer *data, json_int_t id, cc_mcp_message *response,
                       cc_error *err) {
    CC_AUTO(cc_mcp_message) message = {0};
    if (!cc_transport_parse(data, &message, err)) {
        return false;
    }
    if (cc_transport_answers(&message, id)) {
        *response = message;
        message.root = NULL;
        return true;
    }
    if (cc_transport_reports(&message, id)) {
        return cc_errand_report(it->errand, message.params, err);
    }
    CC_AUTO(json_t) *reply = cc_transport_hear(&it->self->base, &message);
    return reply == NULL || tell(it->self, reply, it->errand, err);
}

/* Returns with *response empty if the stream ends, or breaks, before it. */
static bool read_events(trip *it, cc_sse *sse, json_int_t id, cc_mcp_message *response,
                        cc_error *err) {
    CC_AUTO(cc_buffer) data = {0};
    for (cc_bytes piece = {0}; response->root == NULL;) {
        if (piece.len == 0 && !read_piece(it, &piece, err)) {
            return !it->errand->abandoned && err->code != CC_ERR_TIMEOUT;
        }
        if (piece.len == 0) {
            return true;
        }
        if (!cc_sse_take(sse, &piece, CC_TOOL_MESSAGE_MAX, &data, err) ||
            (data.len > 0 && !take_event(it, &data, id, response, err))) {
            return false;
        }
    }
    return true;
}

/* A server may close the connection after any event with an id, and be polled for the rest. */
static bool resume(trip *it, cc_sse *sse, cc_error *err) {
    if (sse->last_id[0] == '\0') {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "its stream ended before the response");
    }
    trip_drop(it);
    cc_sse_drop(sse);
    int64_t wait_ms = sse->retry_ms == 0 ? RESUME_DEFAULT_MS : (int64_t)sse->retry_ms;
    for (cc_deadline due = cc_deadline_in(MAX(wait_ms, RESUME_MIN_MS));
         cc_deadline_left_ms(due) > 0;) {
        (void)poll(NULL, 0, RESUME_MIN_MS);
        if (!cc_errand_check(it->errand, err)) {
            return false;
        }
    }
    return travel_aside(it, "GET", NULL, sse->last_id, err);
}

static bool read_stream(trip *it, json_int_t id, cc_mcp_message *response, cc_error *err) {
    CC_AUTO(cc_sse) sse = {0};
    while (read_events(it, &sse, id, response, err)) {
        if (response->root != NULL) {
            return true;
        }
        if (!resume(it, &sse, err)) {
            return false;
        }
    }
    return false;
}

static bool take_session(trip *it, cc_error *err) {
    const char *id = cc_http_get(&it->head, "MCP-Session-Id") ?: "";
    if (strlen(id) >= SESSION_SIZE || !cc_text_is_printable(cc_bytes_of_text(id))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "its session id is not ASCII of under %d bytes",
                       SESSION_SIZE);
    }
    CC_TEXT_COPY(it->self->session, id);
    return true;
}

static bool exchange(cc_transport *transport, const json_t *message, cc_errand *errand,
                     cc_mcp_message *response, cc_error *err) {
    http *self = (http *)transport;
    if (response == NULL) {
        return tell(self, message, errand, err);
    }
    CC_AUTO(trip) it = {self, errand, .line.wire.fd = -1};
    if (!travel(&it, "POST", message, NULL, err) ||
        (transport->version == NULL && !take_session(&it, err))) {
        return false;
    }
    bool streams = cc_http_has_type(&it.head, CC_SSE_TYPE);
    if (!streams && !cc_http_has_type(&it.head, JSON_TYPE)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "it answered with neither JSON nor events: is that its MCP endpoint?");
    }
    if (!(streams ? read_stream : read_json)(&it, cc_json_integer(message, "id"), response, err)) {
        return false;
    }
    cc_lines_put(&self->lines, &it.line);
    return true;
}

/* There is no credential by now, so a server that needs one is left to expire the session. */
static void free_http(cc_transport *transport) {
    http *self = (http *)transport;
    if (self->session[0] != '\0' && !transport->broken && self->lines.server->secret == NULL) {
        cc_errand errand = {.deadline = cc_deadline_in(FAREWELL_MS)};
        CC_AUTO(trip) it = {self, &errand, .line.wire.fd = -1};
        cc_error ignored;
        (void)travel(&it, "DELETE", NULL, NULL, &ignored);
    }
    cc_lines_drop(&self->lines);
    free(self);
}

bool cc_transport_http(const cc_broker *broker, const cc_tool_server *server, cc_transport **out,
                       cc_error *err) {
    http *self = malloc(sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *self = (http){.base = {.exchange = exchange, .free = free_http},
                   .lines = {.server = server,
                             .outside = cc_egress_outside(broker->egress),
                             .lock = PTHREAD_MUTEX_INITIALIZER}};
    *out = &self->base;
    return true;
}
