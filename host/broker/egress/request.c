#include "host/broker/egress/request.h"

#include <string.h>

#include "common/text.h"
#include "host/broker/egress/answer.h"
#include "host/broker/egress/hold.h"
#include "host/broker/egress/replay.h"
#include "host/broker/egress/reply.h"
#include "host/broker/egress/transforms.h"
#include "host/broker/http/relay.h"
#include "host/broker/http/syntax.h"
#include "host/broker/policy/preset.h"
#include "host/broker/telemetry/traces.h"

#define IDLE_TIMEOUT_MS 120000 /* For the next request's head. */
#define METHOD_MAX 16          /* A longer one is not logged: it could be a released secret. */
#define PEEK_TIMEOUT_MS 120000 /* For the part of a body that is needed before it is sent. */
#define HIDDEN_MAX ((size_t)1 << 20) /* What an open reply's filter may grow to. */

/* One judgement of a request. One that is held gets several. */
typedef struct {
    cc_connection *connection;
    cc_hold *hold;
    cc_span *span;
    cc_http_head head; /* It borrows from the hold's. */
    cc_http_body body;
    cc_guard guard;
    bool bound;     /* A secret is bound to the host. */
    cc_buffer path; /* What is judged and sent. */
    cc_buffer shown_path;
    cc_buffer host; /* The Host header that is sent, if the request is inspected. */
    cc_audit_event event;
    cc_flow flow;
    json_t *secret_ids;
    json_t *secret_names;
    cc_injection injection;
    cc_reply_filter filter;
    uint64_t hidden_at; /* The session's `hidden_changes` when the filter last learnt values. */

    /* The start of the body, which is still pending on the connection too. */
    cc_buffer peeked;
    cc_http_body peeker;
    size_t peeked_raw;

    cc_relay relay;
    cc_recording recording;
} request;

static void request_drop(request *self) {
    cc_recording_drop(&self->recording);
    cc_buffer_drop(&self->peeked);
    cc_reply_filter_drop(&self->filter);
    json_decref(self->injection.transforms);
    cc_injection_drop(&self->injection);
    json_decref(self->secret_names);
    json_decref(self->secret_ids);
    cc_buffer_drop(&self->host);
    cc_buffer_drop(&self->shown_path);
    cc_buffer_drop(&self->path);
    cc_guard_drop(&self->guard);
}

/* A server that is dialled by address may have any name, unless that would get around a check. */
static bool check_host(request *self, bool inspect, cc_error *err) {
    const cc_connection *connection = self->connection;
    const char *given = cc_http_get(&self->head, "Host");
    CC_AUTO_FREE char *text = strdup(given == NULL ? connection->host : given);
    if (text == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    char *colon = strrchr(text, ':');
    uint64_t port = connection->port;
    char host[CC_HOST_SIZE];
    if (colon != NULL) {
        *colon = '\0';
    }
    if ((colon != NULL && !cc_number_parse(colon + 1, "port", 1, UINT16_MAX, &port, err)) ||
        !cc_host_normalise(text, host, err)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the Host header is not HOST or HOST:PORT");
    }
    if (!(port == connection->port && strcmp(host, connection->host) == 0) &&
        (inspect || !cc_connection_is_by_address(connection) ||
         cc_guard_protects(&self->guard, host))) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the connection is to %s:%u, but the Host header says %s; they must agree",
                       connection->host, connection->port, given);
    }
    if (!inspect && given != NULL) {
        return true;
    }
    /* In one spelling, since a server may have another site for "example.com.". */
    cc_http_remove(&self->head, "Host");
    return cc_buffer_printf(&self->host, err, "%s", host) &&
           (colon == NULL || cc_buffer_printf(&self->host, err, ":%u", connection->port)) &&
           cc_http_add(&self->head, "Host", cc_buffer_text(&self->host), err);
}

/* A field that Connection names is dropped on the way, which must not befall one that was judged.
 */
static bool check_hop_fields(const cc_http_field *field, cc_error *err) {
    static const char *const known[] = {"",        "close", "keep-alive",
                                        "upgrade", "te",    "http2-settings"};
    for (cc_bytes list = cc_bytes_of_text(field->value); list.len > 0;) {
        cc_bytes token = cc_http_trim(cc_http_take_until(&list, ','));
        bool found = false;
        for (size_t i = 0; i < CC_COUNT(known) && !found; i++) {
            found =
                token.len == strlen(known[i]) &&
                (token.len == 0 || strncasecmp((const char *)token.data, known[i], token.len) == 0);
        }
        if (!found) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the Connection header names another header");
        }
    }
    return true;
}

static bool check_fields(const request *self, bool inspect, cc_error *err) {
    const cc_http_head *head = &self->head;
    if (strcasecmp(head->method, "CONNECT") == 0 ||
        (self->bound &&
         (strcasecmp(head->method, "TRACE") == 0 || strcasecmp(head->method, "TRACK") == 0))) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "the method %s is not carried", head->method);
    }
    for (size_t i = 0; i < head->count; i++) {
        const cc_http_field *field = &head->fields[i];
        if (strcasecmp(field->name, "Connection") == 0 && !check_hop_fields(field, err)) {
            return false;
        }
        if (inspect && cc_header_is_override(field->name)) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED,
                           "the header %s would change what the request means; leave it out",
                           field->name);
        }
    }
    return true;
}

static bool describe(request *self, cc_bytes path, cc_error *err) {
    const cc_connection *connection = self->connection;
    CC_AUTO(cc_buffer) text = {0};
    self->event = (cc_audit_event){
        .subject = &connection->session->subject,
        .tool = "egress.request",
        .decision = CC_DECISION_ALLOW,
        .effect = CC_EFFECT_EXTERNAL,
        .arguments = cc_bytes_of_text(self->head.target),
        .host = connection->host,
        .port = connection->port,
        .method = strlen(self->head.method) <= METHOD_MAX ? self->head.method : "?"};
    if (!cc_buffer_append(&text, path, err) ||
        !cc_grants_scrub(self->guard.grants, cc_buffer_text(&text), &self->shown_path,
                         &self->event.redacted, err)) {
        return false;
    }
    self->event.path = cc_buffer_text(&self->shown_path);
    return true;
}

static bool plan(request *self, const char *query, cc_error *err) {
    const cc_connection *connection = self->connection;
    const cc_egress_session *session = connection->session;
    cc_injection *injection = &self->injection;
    *injection = (cc_injection){.grants = self->guard.grants,
                                .request = &self->head,
                                .use = {.host = connection->host,
                                        .port = connection->port,
                                        .method = self->head.method,
                                        .path = cc_buffer_text(&self->path),
                                        .plain = connection->client.tls == NULL}};
    if ((!injection->use.plain &&
         !cc_transforms_for(session->broker, session->subject.sandbox, connection->host,
                            &injection->transforms, err)) ||
        !cc_injection_plan(injection, cc_buffer_text(&self->path), query, self->bound, err)) {
        return false;
    }
    self->flow.secrets = self->secret_ids = json_array();
    self->event.secrets = self->secret_names = json_array();
    for (size_t i = 0; i < injection->secret_count; i++) {
        const cc_binding *binding = injection->secrets[i].binding;
        if (json_array_append_new(self->secret_ids, json_string(binding->id)) != 0 ||
            json_array_append_new(self->secret_names, json_string(binding->name)) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return true;
}

/* The workload's `traceparent` goes on as it is, since the request may be signed. */
static void begin_span(cc_span *span, const cc_connection *connection, const cc_http_head *head) {
    cc_span_begin(span, connection->session->broker->traces, CC_SPAN_CLIENT,
                  cc_http_get(head, "traceparent"), &connection->session->subject, "HTTP");
    cc_span_http(span, head->method, NULL, 0);
    cc_span_text(span, "url.scheme", connection->client.tls == NULL ? "http" : "https");
    cc_span_text(span, "server.address", connection->host);
    cc_span_number(span, "server.port", connection->port);
}

static bool judge(request *self, cc_error *err) {
    const cc_connection *connection = self->connection;
    cc_bytes rest = cc_bytes_of_text(self->head.target);
    cc_bytes path = cc_http_take_until(&rest, '?');
    const char *mark = strchr(self->head.target, '?');
    cc_destination *to = &self->flow.destination;
    *to = cc_connection_destination(connection);
    bool inspect = false;
    self->hidden_at = connection->session->hidden_changes;
    if (!cc_guard_load(&self->guard, connection->session, err) || !describe(self, path, err) ||
        !cc_rights_check_network(self->guard.rights, to, &inspect, err)) {
        return false;
    }
    self->bound = cc_guard_protects(&self->guard, connection->host);
    self->flow.unread = !self->bound;
    inspect = inspect || self->bound || connection->needs_inspection;
    if (!cc_http_body_begin(&self->head, NULL, &self->body, err) ||
        !check_host(self, inspect || connection->client.tls != NULL, err) ||
        !check_fields(self, inspect, err) ||
        !(inspect ? cc_path_normalise(path, &self->path, err)
                  : cc_buffer_append(&self->path, path, err))) {
        return false;
    }
    self->peeker = self->body;
    self->peeker.done |= self->hold->has_body;
    if (inspect) {
        to->method = self->head.method;
        to->path = cc_buffer_text(&self->path);
    }
    return cc_guard_check_flow(&self->guard, &self->flow, err) &&
           plan(self, mark == NULL ? NULL : mark + 1, err);
}

static cc_bytes known_body(const request *self) {
    return self->hold->has_body ? cc_wire_pending(&self->hold->body)
                                : cc_buffer_bytes(&self->peeked);
}

/* Adds to `peeked`, or reaches the end of the body. */
static bool peek(request *self, size_t max, cc_deadline deadline, cc_error *err) {
    cc_wire *client = &self->connection->client;
    if (cc_http_lists(&self->head, "Expect", "100-continue")) {
        cc_http_remove(&self->head, "Expect");
        if (!cc_wire_write(client, cc_bytes_of_text(CC_HTTP_CONTINUE), deadline, err)) {
            return false;
        }
    }
    while (self->peeked.len <= max && self->peeked_raw <= 2 * max) {
        cc_bytes in = cc_wire_pending(client);
        size_t pending = in.len;
        cc_bytes piece;
        if (!cc_read_skip(&in, "the body", self->peeked_raw, err) ||
            !cc_http_body_take(&self->peeker, &in, client->ended, &piece, err)) {
            return false;
        }
        self->peeked_raw = pending - in.len;
        if (piece.len > 0 || self->peeker.done) {
            return cc_buffer_append(&self->peeked, piece, err);
        }
        if (!cc_wire_fill(client, deadline, err)) {
            return false;
        }
    }
    return CC_FAIL(err, CC_ERR_LIMIT, "more than %zu bytes of the body would have to be held", max);
}

static bool check_preset(request *self, const json_t *preset, cc_error *err) {
    bool check_body = false;
    if (!cc_preset_check_request(preset, self->head.method, cc_buffer_text(&self->path),
                                 &check_body, err)) {
        return false;
    }
    if (check_body && cc_http_get(&self->head, "Content-Encoding") != NULL) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "this request must be sent without compression");
    }
    cc_deadline deadline = cc_deadline_in(PEEK_TIMEOUT_MS);
    for (bool enough = !check_body; !enough;) {
        if (!cc_preset_check_body(preset, known_body(self), &enough, err)) {
            return false;
        }
        if (!enough && self->peeker.done) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED, "the body ends before it says what it changes");
        }
        if (!enough && !peek(self, CC_PRESET_BODY_MAX, deadline, err)) {
            return false;
        }
    }
    return true;
}

static bool check_body(request *self, cc_error *err) {
    for (size_t i = 0; i < self->injection.secret_count; i++) {
        const json_t *preset = self->injection.secrets[i].binding->preset;
        if (preset != NULL && !check_preset(self, preset, err)) {
            return false;
        }
    }
    cc_deadline deadline = cc_deadline_in(PEEK_TIMEOUT_MS);
    bool needed = cc_injection_needs_body(&self->injection);
    while (needed && !self->peeker.done) {
        if (!peek(self, CC_SIGV4_BODY_MAX, deadline, err)) {
            return false;
        }
    }
    /* The client may have held the body back until after a revocation. */
    return self->peeked_raw == 0 || cc_connection_review(self->connection, &self->flow, err);
}

/* A server that closed, or spoke unasked, since the last reply is dialled again. */
static bool reach_server(request *self, cc_error *err) {
    cc_connection *connection = self->connection;
    cc_wire *server = &connection->server;
    short wait = 0;
    if (server->fd >= 0 && !(cc_wire_try_fill(server, &wait, err) && !server->ended &&
                             cc_wire_pending(server).len == 0)) {
        cc_connection_hang_up(connection, NULL);
    }
    cc_destination *to = &self->flow.destination;
    if (server->fd < 0 && !cc_connection_dial(connection, &self->guard, to, err)) {
        return false;
    }
    to->address = &connection->address;
    return true;
}

/* A signing key is never sent, and S3's clients cannot do without ranges. */
static bool only_signs(const request *self) {
    const cc_binding *binding = NULL;
    size_t count = 0;
    while ((binding = cc_grants_bound(self->guard.grants, self->connection->host,
                                      self->connection->port, count)) != NULL &&
           binding->place == CC_PLACE_SIGV4) {
        count++;
    }
    return count > 0 && binding == NULL;
}

static bool hide_values(request *self, const json_t *values, cc_error *err) {
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (!cc_redactor_hide_value(&self->filter.redactor,
                                    json_string_value(json_array_get(values, i)), err)) {
            return false;
        }
    }
    return true;
}

/* Tells the replies that are open if this request may carry a value that is new to them. */
static bool announce_values(request *self, const json_t *values, cc_error *err) {
    cc_egress_session *session = self->connection->session;
    CC_AUTO(cc_buffer) text = {0};
    uint8_t digest[sizeof session->hidden_digest];
    if (!cc_json_dump(values, JSON_COMPACT, &text, err) ||
        !cc_digest(EVP_sha256(), cc_buffer_bytes(&text), digest, err)) {
        return false;
    }
    (void)pthread_mutex_lock(&session->lock);
    if (memcmp(session->hidden_digest, digest, sizeof digest) != 0) {
        memcpy(session->hidden_digest, digest, sizeof digest);
        session->hidden_changes++;
    }
    (void)pthread_mutex_unlock(&session->lock);
    return true;
}

/* A reply may show a value that was minted or rotated after its own request was judged. */
static bool hide_newer_values(request *self, cc_error *err) {
    const cc_egress_session *session = self->connection->session;
    uint64_t changes = session->hidden_changes;
    if (self->hidden_at == changes) {
        return true;
    }
    self->hidden_at = changes;
    CC_AUTO(cc_grants) *grants = NULL;
    CC_AUTO(json_t) *values = NULL;
    const cc_buffer *forms = &self->filter.redactor.forms;
    size_t before = forms->len;
    return cc_grants_load(session->broker, &session->subject, &grants, err) &&
           cc_grants_hidden(grants, &values, err) && hide_values(self, values, err) &&
           (forms->len == before || forms->len <= HIDDEN_MAX ||
            CC_FAIL(err, CC_ERR_LIMIT, "the secrets changed too often while this reply was open"));
}

/* Every reply of a bound host is searched, since it may show what an earlier request carried. */
static bool inject(request *self, cc_error *err) {
    CC_AUTO(json_t) *hidden = NULL;
    self->filter.allows_ranges = only_signs(self);
    return (!self->bound || cc_reply_filter_request(&self->filter, &self->head, err)) &&
           cc_injection_apply(&self->injection, known_body(self), &self->filter.redactor, err) &&
           (!self->bound || (cc_grants_hidden(self->guard.grants, &hidden, err) &&
                             hide_values(self, hidden, err) && announce_values(self, hidden, err)));
}

static bool is_recorded(const request *self) {
    return self->hold->claim.committed;
}

static bool filter_content(void *context, cc_bytes *in, bool last, cc_buffer *out, cc_error *err) {
    request *self = context;
    if (in->len == 0 && !last) {
        return true;
    }
    bool passed =
        self->bound
            ? hide_newer_values(self, err) && cc_reply_filter_content(&self->filter, in, out, err)
            : cc_buffer_append(out, *in, err) && cc_read_skip(in, "content", in->len, err);
    self->relay.outlasts_client &= !self->recording.too_large;
    return passed &&
           (!is_recorded(self) || cc_recording_add(&self->recording, cc_buffer_bytes(out), err));
}

static bool filter_response(cc_relay *relay, cc_http_head *response, cc_error *err) {
    request *self = relay->context;
    if (self->hold->reads_refs && !cc_hold_check_refs(response, err)) {
        return false;
    }
    bool passed = !self->bound || (hide_newer_values(self, err) &&
                                   cc_reply_filter_head(&self->filter, response, err));
    relay->filter = filter_content;
    relay->filter_keeps_length = self->filter.content == CC_CONTENT_PLAIN;
    return passed && (!is_recorded(self) || cc_recording_begin(&self->recording, response, err));
}

static bool review(void *context, cc_error *err) {
    const request *self = context;
    return cc_connection_review(self->connection, &self->flow, err);
}

/* It does not wait for the disk, which would cost more than all the rest and hold up every other
 * thread. The connection's event did, so a power cut can lose requests, but not where they went. */
static bool log_request(const request *self, cc_audit_ticket *ticket, cc_error *err) {
    const cc_state *state = &self->connection->session->broker->state;
    CC_AUTO(cc_transaction) transaction = {0};
    return cc_transaction_begin(&transaction, state->database, CC_COMMIT_LAZY, err) &&
           cc_audit_write(state, &self->event, ticket, err) &&
           cc_transaction_commit(&transaction, err);
}

static void log_outcome(request *self, cc_audit_ticket *ticket, unsigned status,
                        const cc_error *cause) {
    cc_span_http(self->span, self->head.method, NULL, status);
    cc_span_fail_with(self->span, cause);
    CC_AUTO(cc_buffer) note = {0};
    cc_error ignored;
    bool noted = cause == NULL ? cc_buffer_printf(&note, &ignored, "status %u", status)
                               : cc_grants_scrub(self->guard.grants, cause->message, &note,
                                                 &(bool){false}, &ignored);
    cc_audit_finish(&self->connection->session->broker->state, ticket, cc_outcome_of(cause),
                    self->filter.redactor.applied, noted ? cc_buffer_text(&note) : NULL);
}

/* Says whether the connection can carry another request. */
static bool carry(request *self, cc_audit_ticket *ticket) {
    cc_connection *connection = self->connection;
    cc_relay *relay = &self->relay;
    *relay = (cc_relay){.client = &connection->client,
                        .upstream = &connection->server,
                        .request = &self->head,
                        .body = &self->body,
                        .source = self->hold->has_body ? &self->hold->body : NULL,
                        .outlasts_client = is_recorded(self),
                        .silence_ms = CC_EGRESS_SILENCE_MS,
                        .on_response = self->bound || is_recorded(self) || self->hold->reads_refs
                                           ? filter_response
                                           : NULL,
                        .tick = review,
                        .context = self};
    cc_error err;
    connection->session->guest.touch(connection->session->guest.context);
    bool carried = cc_relay_run(relay, &err);
    if (carried) {
        cc_recording_settle(&self->recording, &self->hold->claim);
    }
    log_outcome(self, ticket, relay->status, carried ? NULL : &err);
    if (!carried && relay->status == 0) {
        cc_answer_http(&connection->client, &self->head, cc_answer_status(&err), 0, err.message);
    } else if (!carried) {
        connection->client.cut = true; /* No close_notify: the reply is not whole. */
    }
    if (!carried || !relay->upstream_reusable) {
        cc_connection_hang_up(connection, NULL);
    }
    return carried && relay->client_reusable;
}

static bool count_once(cc_hold *hold, cc_error *err) {
    hold->counted = hold->counted || cc_connection_spend(hold->connection, err);
    return hold->counted;
}

static bool admit(request *self, cc_hold_next *next, cc_error *err) {
    const cc_approval *approval = &self->hold->approval;
    const cc_judged judged = {&self->guard, &self->flow, &self->injection, &self->event,
                              &self->body};
    bool admitted =
        judge(self, err) && count_once(self->hold, err) && check_body(self, err) &&
        cc_hold_for_key(self->hold, &judged, next, err) &&
        (*next != CC_HOLD_SEND ||
         (reach_server(self, err) && cc_hold_for_approval(self->hold, &judged, next, err)));
    if (approval->id[0] != '\0') {
        self->event.arguments = cc_buffer_bytes(&self->hold->approved);
        self->event.approval_id = approval->id;
        self->event.approver = approval->approver;
    }
    self->flow.unasked =
        self->flow.destination.method != NULL && approval->id[0] == '\0' && !self->hold->reads_refs;
    /* The client may have held the body back until after a rule for approval was made. */
    return admitted && (*next != CC_HOLD_SEND || self->peeked_raw == 0 || review(self, err));
}

static bool refuse(cc_hold *hold, cc_audit_event event, const cc_error *cause) {
    cc_connection *connection = hold->connection;
    if (cc_answer_is_denial(cause)) {
        cc_connection_deny(connection, event, cause);
    }
    cc_answer_http(&connection->client, &hold->head, cc_connection_status(connection, cause),
                   connection->wait_s, cause->message);
    return false;
}

/* Unless *next says to try again, says whether the connection can carry another request. */
static bool attempt(cc_hold *hold, cc_span *span, cc_hold_next *next) {
    CC_AUTO(request) self = {
        .connection = hold->connection, .hold = hold, .span = span, .head = hold->head};
    cc_audit_ticket ticket = {0};
    cc_error err;
    if (admit(&self, next, &err) &&
        (*next != CC_HOLD_SEND || (inject(&self, &err) && log_request(&self, &ticket, &err) &&
                                   cc_idempotency_commit(&hold->claim, &err)))) {
        return *next == CC_HOLD_SEND && carry(&self, &ticket);
    }
    *next = CC_HOLD_ANSWERED;
    cc_audit_finish_with(&hold->connection->session->broker->state, &ticket, &err);
    cc_span_fail_with(span, &err);
    return refuse(hold, self.event, &err);
}

static bool serve_one(cc_connection *connection) {
    CC_AUTO(cc_hold) hold = {.connection = connection};
    cc_error err;
    if (!cc_http_head_read(&connection->client, CC_HTTP_REQUEST, cc_deadline_in(IDLE_TIMEOUT_MS),
                           &hold.head, &err)) {
        cc_error_prepend(&err, "only HTTP/1.1 may reach %s:%u", connection->host, connection->port);
        return cc_answer_is_denial(&err) && refuse(&hold, (cc_audit_event){0}, &err);
    }
    CC_AUTO(cc_span) span = {0};
    begin_span(&span, connection, &hold.head);
    bool reusable = false;
    for (cc_hold_next next = CC_HOLD_AGAIN; next == CC_HOLD_AGAIN;) {
        reusable = attempt(&hold, &span, &next);
    }
    return reusable;
}

void cc_requests_serve(cc_connection *connection) {
    while (serve_one(connection)) {
    }
}
