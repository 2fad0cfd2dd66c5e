#include "host/broker/egress/hold.h"

#include <poll.h>

#include "host/broker/egress/answer.h"
#include "host/broker/egress/replay.h"
#include "host/broker/egress/summary.h"

#define KEY_HEADER "Idempotency-Key"
#define SANDBOX_HOLDS ((size_t)128 << 20)
#define BROKER_HOLDS ((size_t)1 << 30)
#define BODY_TIMEOUT_MS 300000
#define WRITE_TIMEOUT_MS 60000
#define REVIEW_MS 1000
#define ORIGIN_SIZE (sizeof "https://:65535" + CC_HOST_SIZE)
#define GIT_REFS_PATH "/info/refs"
#define GIT_REFS_QUERY "?service=git-receive-pack"

void cc_hold_drop(cc_hold *hold) {
    cc_egress_session *session = hold->connection->session;
    cc_idempotency_drop(&hold->claim);
    cc_buffer_drop(&hold->approved);
    cc_buffer_drop(&hold->body.received);
    cc_http_head_drop(&hold->head);
    session->held -= hold->charged;
    session->egress->held -= hold->charged;
}

static bool keep(cc_hold *hold, cc_bytes piece, cc_error *err) {
    cc_egress_session *session = hold->connection->session;
    hold->charged += piece.len;
    size_t by_sandbox = atomic_fetch_add(&session->held, piece.len) + piece.len;
    size_t by_broker = atomic_fetch_add(&session->egress->held, piece.len) + piece.len;
    if (by_sandbox > SANDBOX_HOLDS) {
        return CC_FAIL(err, CC_ERR_LIMIT,
                       "requests that need approval or have an " KEY_HEADER
                       " are held whole, and a sandbox's may have %zu MiB at a time",
                       SANDBOX_HOLDS >> 20);
    }
    return by_broker > BROKER_HOLDS ? CC_FAIL(err, CC_ERR_UNAVAILABLE,
                                              "the broker holds too many large requests: try later")
                                    : cc_buffer_append(&hold->body.received, piece, err);
}

static bool take_body(cc_hold *hold, const cc_judged *request, cc_error *err) {
    cc_wire *client = &hold->connection->client;
    cc_deadline deadline = cc_deadline_in(BODY_TIMEOUT_MS);
    if (cc_http_is_websocket(&hold->head)) {
        return CC_FAIL(
            err, CC_ERR_UNTRUSTED,
            "a WebSocket cannot be approved or replayed, since its messages are not known yet");
    }
    if (!hold->head.http_1_0 &&
        cc_http_lists(request->injection->request, "Expect", "100-continue") &&
        !cc_wire_write(client, cc_bytes_of_text(CC_HTTP_CONTINUE), deadline, err)) {
        return false;
    }
    while (!request->body->done) {
        cc_bytes piece;
        if (!cc_http_body_read(request->body, client, deadline, &piece, err) ||
            !keep(hold, piece, err)) {
            return false;
        }
    }
    hold->has_body = hold->body.ended = true;
    hold->body.fd = -1;
    (void)snprintf(hold->length, sizeof hold->length, "%zu", hold->body.received.len);
    cc_http_remove(&hold->head, "Expect");
    cc_http_remove(&hold->head, "Transfer-Encoding");
    return request->body->framing != CC_HTTP_CHUNKED ||
           cc_http_add(&hold->head, "Content-Length", hold->length, err);
}

static cc_summary summarise(const cc_hold *hold, const cc_judged *request,
                            char origin[ORIGIN_SIZE]) {
    const cc_injection *injection = request->injection;
    (void)snprintf(origin, ORIGIN_SIZE, "%s://%s:%u", injection->use.plain ? "http" : "https",
                   injection->use.host, injection->use.port);
    return (cc_summary){.origin = origin,
                        .target = cc_buffer_text(&injection->target),
                        .head = injection->request,
                        .secrets = request->event->secrets,
                        .transforms = injection->transforms,
                        .body = cc_wire_pending(&hold->body)};
}

typedef struct {
    const cc_connection *connection;
    const cc_flow *flow;
    cc_deadline next_review;
} wait;

/* Waiting counts as use of the sandbox, which a pause for idleness would cut short. */
static bool tick(void *context, const char *approval_id, cc_error *err) {
    (void)approval_id;
    wait *self = context;
    const cc_egress_guest *guest = &self->connection->session->guest;
    if (poll(&(struct pollfd){self->connection->client.fd, POLLRDHUP, 0}, 1, 0) > 0) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the client went away");
    }
    if (cc_deadline_left_ms(self->next_review) > 0) {
        return true;
    }
    self->next_review = cc_deadline_in(REVIEW_MS);
    guest->touch(guest->context);
    return cc_connection_review(self->connection, self->flow, err);
}

static bool replay(const cc_hold *hold, const cc_judged *request, cc_bytes stored, cc_error *err) {
    cc_connection *connection = hold->connection;
    cc_audit_event event = *request->event;
    event.effect = CC_EFFECT_READ;
    event.secrets = NULL;
    event.detail = "not sent: answered with the first result of its " KEY_HEADER;
    CC_AUTO(cc_buffer) message = {0};
    if (!cc_connection_review(connection, request->flow, err) ||
        !cc_replay_format(stored, &message, err) ||
        !cc_audit_write(&connection->session->broker->state, &event, NULL, err)) {
        return false;
    }
    cc_error ignored;
    connection->client.ended |= !cc_wire_write(&connection->client, cc_buffer_bytes(&message),
                                               cc_deadline_in(WRITE_TIMEOUT_MS), &ignored);
    return true;
}

static bool is_write(const char *method) {
    return strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0 &&
           strcmp(method, "OPTIONS") != 0;
}

bool cc_hold_for_key(cc_hold *hold, const cc_judged *request, cc_hold_next *next, cc_error *err) {
    const cc_egress_session *session = hold->connection->session;
    const char *key = cc_http_get(&hold->head, KEY_HEADER);
    *next = CC_HOLD_SEND;
    if (key == NULL || !is_write(hold->head.method) || hold->claim.broker != NULL) {
        return true;
    }
    if (cc_http_count(&hold->head, KEY_HEADER) > 1) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a request may have one " KEY_HEADER);
    }
    char origin[ORIGIN_SIZE];
    CC_AUTO(cc_buffer) arguments = {0};
    CC_AUTO(cc_secret) *first = NULL;
    wait waiting = {hold->connection, request->flow, cc_deadline_in(0)};
    if (!take_body(hold, request, err)) {
        return false;
    }
    cc_summary summary = summarise(hold, request, origin);
    if (!cc_summary_of_retry(&summary, &arguments, err) ||
        !cc_idempotency_begin(
            &hold->claim, session->broker,
            &(cc_idempotency_request){&session->subject, origin, key, cc_buffer_bytes(&arguments)},
            &(cc_waiter){tick, &waiting}, &first, err)) {
        return false;
    }
    *next = first == NULL ? CC_HOLD_AGAIN : CC_HOLD_ANSWERED;
    return first == NULL || replay(hold, request, cc_secret_bytes(first), err);
}

/* A push begins by reading the server's refs: gitprotocol-http(5). That needs no approval of its
 * own where the push that follows will. */
static bool prepares_push(const cc_judged *request) {
    cc_destination push = request->flow->destination;
    const char *target = cc_buffer_text(&request->injection->target);
    size_t len = strlen(push.path);
    size_t repository = len - strlen(GIT_REFS_PATH);
    CC_AUTO(cc_buffer) path = {0};
    cc_error ignored;
    if (strcmp(push.method, "GET") != 0 || !request->body->done ||
        cc_http_is_websocket(request->injection->request) || len < strlen(GIT_REFS_PATH) ||
        strcmp(target + repository, GIT_REFS_PATH GIT_REFS_QUERY) != 0 ||
        !cc_buffer_printf(&path, &ignored, "%.*s" CC_GIT_PUSH_PATH, (int)repository, target)) {
        return false;
    }
    push.method = "POST";
    push.path = cc_buffer_text(&path);
    return cc_rights_check_network(request->guard->rights, &push, NULL, &ignored) &&
           cc_rights_need_approval(request->guard->rights, &push);
}

bool cc_hold_check_refs(const cc_http_head *response, cc_error *err) {
    return response->status >= 300 ||
           cc_http_lists(response, "Content-Type",
                         "application/x-git-receive-pack-advertisement") ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "this went without approval as the start of a git push, and the server's reply "
                   "is not git's");
}

static bool ask(cc_hold *hold, const cc_judged *request, const cc_summary *summary, cc_error *err) {
    CC_AUTO(json_t) *shown = NULL;
    CC_AUTO(cc_buffer) action = {0};
    CC_AUTO(cc_buffer) scrubbed = {0};
    cc_audit_event event = *request->event;
    if (!cc_summary_show(summary, &shown, &action, err) ||
        !cc_summary_exact(summary, &hold->approved, err) ||
        !cc_grants_scrub(request->guard->grants, cc_buffer_text(&action), &scrubbed,
                         &event.redacted, err)) {
        return false;
    }
    event.arguments = cc_buffer_bytes(&hold->approved);
    event.secrets = NULL; /* None is used yet. */
    event.redacted |= request->event->redacted;
    wait waiting = {hold->connection, request->flow, cc_deadline_in(0)};
    cc_connection_hang_up(hold->connection, NULL);
    return cc_approval_await(hold->connection->session->broker,
                             &(cc_approval_request){&event, cc_buffer_text(&scrubbed), shown},
                             &(cc_waiter){tick, &waiting}, &hold->approval, err);
}

static bool check_unchanged(const cc_hold *hold, const cc_summary *summary, cc_error *err) {
    CC_AUTO(cc_buffer) now = {0};
    return cc_summary_exact(summary, &now, err) &&
           (cc_bytes_equal(cc_buffer_bytes(&now), cc_buffer_bytes(&hold->approved)) ||
            CC_FAIL(err, CC_ERR_UNTRUSTED,
                    "the secrets or headers that go with this request changed while it waited for "
                    "approval: send it again"));
}

bool cc_hold_for_approval(cc_hold *hold, const cc_judged *request, cc_hold_next *next,
                          cc_error *err) {
    const cc_destination *to = &request->flow->destination;
    char origin[ORIGIN_SIZE];
    *next = CC_HOLD_SEND;
    cc_summary summary = summarise(hold, request, origin);
    if (hold->approved.len > 0) {
        return check_unchanged(hold, &summary, err);
    }
    if (to->method == NULL || !cc_rights_need_approval(request->guard->rights, to)) {
        return true;
    }
    hold->reads_refs = prepares_push(request);
    if (hold->reads_refs) {
        return true;
    }
    *next = CC_HOLD_AGAIN;
    if (!hold->has_body) {
        return take_body(hold, request, err);
    }
    /* Before a large push, git sends an empty one, to learn whether its credential will do. */
    if (cc_summary_is_push(&summary) && cc_bytes_equal(summary.body, cc_bytes_of_text("0000"))) {
        *next = CC_HOLD_ANSWERED;
        cc_answer_http(&hold->connection->client, &hold->head, 200, 0,
                       "the push itself will need approval");
        return true;
    }
    return ask(hold, request, &summary, err);
}
