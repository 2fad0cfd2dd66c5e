#include "host/broker/tools/call.h"

#include "common/text.h"
#include "host/broker/approvals/approvals.h"
#include "host/broker/idempotency/idempotency.h"
#include "host/broker/policy/policy.h"
#include "host/broker/secrets/values.h"
#include "host/broker/tools/pins.h"
#include "host/broker/tools/result.h"
#include "host/broker/tools/store.h"

#define REVIEW_MS 1000
#define PREPARE_TIMEOUT_MS 300000 /* It may have a sandbox to boot. */
#define DETAIL_MAX 512
#define ATTEMPTS 2 /* The second, if the server had forgotten the session and so did nothing. */

static const cc_metric calls = {"cc_tool_calls_total", "Tool calls, by outcome.", "outcome"};
static const cc_metric trips = {"cc_tool_breaker_trips_total", "Circuit breakers opened.", NULL};

typedef struct {
    const cc_broker *broker;
    cc_flight *flight;
    const cc_mcp_message *request;
    cc_outlet *outlet;
    cc_subject subject;
    cc_sandbox_use use;

    cc_tool_name name;
    cc_tool_server server;
    cc_pin pin;
    char breaker[CC_RATE_NAME_SIZE];
    cc_tool_terms terms;
    cc_buffer canonical; /* The tool and its arguments, in one spelling. */
    cc_buffer detail;
    cc_audit_event event;
    cc_audit_ticket ticket;

    cc_idempotency claim;
    cc_approval approval;
    cc_tool_credential credential;
    cc_upstream *upstream;
    cc_errand errand;
    cc_deadline next_review;
    bool preparing;
    bool may_have_run;
} call;

static void call_drop(call *self) {
    cc_upstream_release(self->upstream);
    cc_tool_credential_drop(&self->credential);
    cc_idempotency_drop(&self->claim);
    cc_buffer_drop(&self->detail);
    cc_buffer_drop(&self->canonical);
    cc_tool_terms_drop(&self->terms);
    cc_pin_drop(&self->pin);
    cc_tool_server_drop(&self->server);
    cc_sandbox_use_drop(&self->use);
    cc_flight_drop(self->flight);
}

/* Sets what the log will say of the call. */
static bool describe(call *self, json_t *arguments, cc_error *err) {
    cc_redactor *redactor = &self->credential.redactor;
    CC_AUTO(json_t) *whole = NULL;
    CC_AUTO(json_t) *masked = NULL;
    cc_buffer_drop(&self->canonical);
    cc_buffer_drop(&self->detail);
    self->event.arguments = (cc_bytes){0};
    self->event.detail = NULL;
    if (!cc_json_pack(&whole, err, "{s:s, s:O?}", "name",
                      cc_json_text(self->request->params, "name"), "arguments", arguments) ||
        !cc_json_dump(whole, JSON_COMPACT | JSON_SORT_KEYS, &self->canonical, err) ||
        !cc_tool_mask(redactor,
                      self->pin.definition == NULL ? whole : json_object_get(whole, "arguments"),
                      &masked, err) ||
        !cc_json_dump(masked, JSON_COMPACT | JSON_ENCODE_ANY, &self->detail, err)) {
        return false;
    }
    if (self->detail.len > DETAIL_MAX) {
        cc_buffer_set_len(&self->detail, DETAIL_MAX);
        memcpy(&self->detail.data[DETAIL_MAX - strlen("...")], "...", strlen("..."));
    }
    self->event.arguments = cc_buffer_bytes(&self->canonical);
    self->event.detail = cc_buffer_text(&self->detail);
    self->event.redacted = redactor->applied;
    return true;
}

/* A name that the agent made up is logged as a detail of one kind of event, so that a flood of them
 * is seen as one. */
static bool find_tool(call *self, cc_error *err) {
    cc_database *database = self->broker->state.database;
    if (!cc_tool_name_parse(cc_json_text(self->request->params, "name"), &self->name) ||
        !cc_tool_server_find(database, self->subject.tenant, self->name.server, &self->server,
                             err) ||
        !cc_pin_find(database, &self->server, self->name.tool, &self->pin, err)) {
        return err->code == CC_ERR_NOT_FOUND &&
               CC_FAIL(err, CC_ERR_NOT_FOUND, "there is no approved tool of that name");
    }
    bool reads =
        cc_member_is_true(json_object_get(self->pin.definition, "annotations"), "readOnlyHint");
    self->event.tool = self->name.full;
    self->event.effect = reads ? CC_EFFECT_READ : CC_EFFECT_EXTERNAL;
    self->event.host = self->server.host;
    self->event.port = self->server.port;
    /* For each user, so that an agent which makes a server fail shuts nobody else out. */
    (void)snprintf(self->breaker, sizeof self->breaker, "%s %s", self->server.id,
                   self->subject.user);
    return true;
}

static bool identify(call *self, cc_error *err) {
    cc_error cause = {.code = CC_ERR_NOT_FOUND};
    bool found = find_tool(self, &cause);
    if (!cc_tool_credential_load(&self->credential, err) ||
        !describe(self, json_object_get(self->request->params, "arguments"), err)) {
        return false;
    }
    if (!found) {
        *err = cause;
    }
    return found;
}

static bool authorise(const call *self, const json_t *arguments, cc_tool_terms *terms,
                      cc_error *err) {
    CC_AUTO(cc_rights) *rights = NULL;
    return cc_rights_load(self->broker->state.database, &self->subject, &rights, err) &&
           cc_rights_check_tool(
               rights, &(cc_tool_use){self->name.full, self->server.rules, arguments}, terms, err);
}

static bool validate(const call *self, cc_error *err) {
    CC_AUTO(cc_schema) *schema = NULL;
    return (cc_tool_compile(self->pin.definition, &schema, err) ||
            CC_FAIL_CONTEXT(err, "%s cannot be used", self->name.full)) &&
           (cc_schema_validate(schema, self->terms.arguments, err) ||
            CC_FAIL_CONTEXT(err, "the arguments do not fit the schema of %s", self->name.full));
}

/* From here on there are only terms.arguments: they are validated, approved, logged and sent. */
static bool admit(call *self, cc_error *err) {
    const json_t *arguments = json_object_get(self->request->params, "arguments");
    arguments = json_is_null(arguments) ? NULL : arguments;
    if (arguments != NULL && !json_is_object(arguments)) {
        return CC_FAIL(err, CC_ERR_USAGE, "the arguments must be an object");
    }
    return cc_flight_begin(self->flight, self->broker->tools, err) &&
           cc_sandbox_use_begin(self->flight->sandbox, self->outlet->exchange->client, &self->use,
                                err) &&
           authorise(self, arguments, &self->terms, err) &&
           describe(self, self->terms.arguments, err) && validate(self, err) &&
           cc_tool_terms_spend(&self->terms, &self->subject, &self->broker->tools->rule_rates, err);
}

/* Whether the call would still be allowed, on the same terms. */
static bool review(call *self, cc_error *err) {
    CC_AUTO(cc_tool_terms) now = {0};
    self->next_review = cc_deadline_in(REVIEW_MS);
    return cc_tool_server_check_current(self->broker->state.database, &self->server, err) &&
           authorise(self, self->terms.arguments, &now, err) &&
           ((json_equal(now.arguments, self->terms.arguments) &&
             (self->terms.approval || !now.approval)) ||
            CC_FAIL(err, CC_ERR_UNTRUSTED, "the policy for %s has changed", self->name.full)) &&
           cc_tool_credential_review(&self->credential, err);
}

/* A server that is starting is left to finish, or a client with a short timeout would never get
 * one that has. */
static bool tick(void *context, cc_error *err) {
    call *self = context;
    cc_outlet_tick(self->outlet, NULL);
    if (self->flight->cancelled && !self->preparing) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the client cancelled it");
    }
    if (self->broker->tools->stopping) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the broker is stopping");
    }
    return cc_sandbox_check(self->flight->sandbox, err) &&
           (cc_deadline_left_ms(self->next_review) > 0 || review(self, err));
}

/* Only a call that waits ends with its client. One that was sent goes on, so its result is kept. */
static bool tick_waiting(void *context, const char *approval_id, cc_error *err) {
    call *self = context;
    cc_outlet_tick(self->outlet, approval_id);
    return tick(self, err) && (!cc_outlet_is_deserted(self->outlet) ||
                               CC_FAIL(err, CC_ERR_UNAVAILABLE, "the client went away"));
}

static bool pass_progress(void *context, json_t *params, cc_error *err) {
    call *self = context;
    json_t *progress = NULL;
    if (!cc_tool_progress(params, &self->credential.redactor, &progress, err)) {
        return false;
    }
    if (progress != NULL) {
        cc_outlet_progress(self->outlet, progress);
    }
    return true;
}

/* It survives the broker's death, and does not wait for the disk: that would cost more than all the
 * rest. The session's event, an approval and an idempotency key each do. */
static bool log_call(call *self, cc_error *err) {
    const cc_state *state = &self->broker->state;
    CC_AUTO(cc_transaction) transaction = {0};
    cc_audit_ticket ticket = self->ticket;
    bool logged = ticket.event_id != 0 ||
                  (cc_transaction_begin(&transaction, state->database, CC_COMMIT_LAZY, err) &&
                   cc_audit_write(state, &self->event, &ticket, err) &&
                   cc_transaction_commit(&transaction, err));
    self->ticket = logged ? ticket : self->ticket;
    return logged;
}

/* Sets *result if the call was made before. */
static bool claim_key(call *self, json_t **result, cc_error *err) {
    const json_t *given = json_object_get(json_object_get(self->request->params, "_meta"),
                                          CC_TOOL_META "idempotencyKey");
    cc_idempotency_request request = {
        .subject = &self->subject,
        .service = self->server.name,
        .key = given == NULL ? cc_exchange_header(self->outlet->exchange, "Idempotency-Key")
                             : json_string_value(given) ?: "",
        .arguments = cc_buffer_bytes(&self->canonical)};
    CC_AUTO(cc_secret) *replay = NULL;
    if (request.key != NULL &&
        !cc_idempotency_begin(&self->claim, self->broker, &request,
                              &(cc_waiter){tick_waiting, self}, &replay, err)) {
        self->may_have_run = err->code == CC_ERR_CONFLICT;
        return false;
    }
    return replay == NULL ||
           (cc_json_parse(cc_secret_bytes(replay), "the first result", result, err) &&
            cc_member_set(json_object_get(*result, "_meta"), CC_TOOL_META "replayed", json_true(),
                          err) &&
            log_call(self, err));
}

static bool check_breaker(const call *self, bool enters, cc_error *err) {
    unsigned wait_s = (enters ? cc_breakers_enter : cc_breakers_peek)(
        &self->broker->tools->breakers, self->breaker, cc_deadline_in(0).at_ms);
    return wait_s == 0 || CC_FAIL(err, CC_ERR_LIMIT,
                                  "the server %s keeps failing, so its circuit breaker is open: "
                                  "try again in %u s",
                                  self->server.name, wait_s);
}

/* `cause` is NULL if the server answered. A refusal or a limit says nothing of its health. */
static void tell_breaker(const call *self, const cc_error *cause) {
    cc_breakers *breakers = &self->broker->tools->breakers;
    if (cause != NULL && (self->errand.abandoned || cause->code == CC_ERR_UNTRUSTED ||
                          cause->code == CC_ERR_LIMIT)) {
        return;
    }
    if (cause == NULL ? !cc_breakers_succeed(breakers, self->breaker)
                      : !cc_breakers_fail(breakers, self->breaker, cc_deadline_in(0).at_ms)) {
        return;
    }
    cc_audit_event event = {.subject = &self->subject,
                            .tool = "tool.breaker",
                            .decision = cause == NULL ? CC_DECISION_ALLOW : CC_DECISION_DENY,
                            .detail = self->server.name,
                            .reason = cause == NULL ? NULL : cause->message};
    cc_error err;
    if (!cc_audit_write(&self->broker->state, &event, NULL, &err)) {
        cc_broker_log("a circuit breaker's change is not logged: %s", err.message);
    }
    cc_metrics_count(self->broker->metrics, &trips, NULL, cause != NULL);
}

static bool await_approval(call *self, cc_error *err) {
    if (!self->terms.approval) {
        return true;
    }
    cc_approval_request request = {&self->event, self->name.full, self->terms.arguments};
    bool approved = check_breaker(self, false, err) &&
                    cc_approval_await(self->broker, &request, &(cc_waiter){tick_waiting, self},
                                      &self->approval, err);
    self->event.approval_id = self->approval.id;
    self->event.approver = self->approval.approver;
    return approved && review(self, err) && cc_tool_credential_load(&self->credential, err);
}

static bool check_definition(const call *self, json_t *offer, cc_error *err) {
    const json_t *offered = json_object_get(offer, self->name.tool);
    if (!cc_pins_propose(&self->broker->state, &self->subject, &self->server, offer, err)) {
        return false;
    }
    if (offered == NULL) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "it no longer offers %s", self->name.tool);
    }
    return strcmp(cc_json_text(offered, "digest"), self->pin.digest) == 0 ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "it has changed the definition of %s, which is blocked until an admin approves "
                   "that: cc-sandbox tool show %s",
                   self->name.tool, self->server.name);
}

static bool prepare(call *self, cc_error *err) {
    CC_AUTO(json_t) *offer = NULL;
    self->errand = (cc_errand){.credential = &self->credential,
                               .deadline = cc_deadline_in(PREPARE_TIMEOUT_MS),
                               .sandbox = self->flight->sandbox,
                               .tick = tick,
                               .context = self};
    cc_upstream_release(CC_MOVE(self->upstream));
    self->preparing = true;
    bool prepared = cc_tools_upstream(self->broker->tools, self->flight->sandbox, &self->server,
                                      &self->upstream, err) &&
                    cc_upstream_prepare(self->upstream, &self->errand, self->name.tool,
                                        self->pin.digest, &offer, err);
    self->preparing = false;
    return prepared && (offer == NULL || check_definition(self, offer, err));
}

static void describe_span(const call *self, cc_span *span) {
    cc_span_text(span, "gen_ai.operation.name", "execute_tool");
    cc_span_text(span, "gen_ai.tool.name", self->name.full);
}

static bool send_call(call *self, cc_mcp_message *response, cc_error *err) {
    const cc_tool_server *server = &self->server;
    cc_errand *errand = &self->errand;
    CC_AUTO(cc_span) span = {0};
    char traceparent[CC_TRACEPARENT_SIZE];
    cc_span_begin(&span, self->broker->traces, CC_SPAN_CLIENT, NULL, &self->subject,
                  "tools/call %s", self->name.full);
    describe_span(self, &span);
    cc_span_text(&span, "mcp.method.name", "tools/call");
    cc_span_text(&span, "network.transport", server->url != NULL ? "tcp" : "pipe");
    if (server->url != NULL) {
        cc_span_text(&span, "server.address", server->host);
        cc_span_number(&span, "server.port", server->port);
    }
    errand->traceparent = cc_span_traceparent(&span, traceparent);
    errand->progress = self->outlet->token == NULL ? NULL : pass_progress;
    errand->deadline = cc_deadline_in((int64_t)server->timeout_s * 1000);
    bool answered = cc_upstream_call(self->upstream, errand, self->name.tool, self->terms.arguments,
                                     response, err);
    errand->traceparent = NULL;
    self->may_have_run = errand->sent;
    cc_span_fail_with(&span, answered ? NULL : err);
    if (answered && (response->result == NULL || cc_member_is_true(response->result, "isError"))) {
        cc_span_fail(&span, "tool_error");
    }
    return answered;
}

static bool reach_server(call *self, cc_mcp_message *response, cc_error *err) {
    for (int attempt = 1;; attempt++) {
        bool prepared = prepare(self, err);
        if (prepared &&
            !(tick(self, err) && log_call(self, err) && cc_idempotency_commit(&self->claim, err))) {
            return false;
        }
        if (prepared && send_call(self, response, err)) {
            tell_breaker(self, NULL);
            return true;
        }
        if (!self->errand.outdated || attempt == ATTEMPTS) {
            tell_breaker(self, err);
            return !self->errand.abandoned &&
                   CC_FAIL_CONTEXT(err, "the tool server %s", self->server.name);
        }
    }
}

static bool make_call(call *self, json_t **result, cc_error *err) {
    const cc_result_terms terms = {self->name.full, self->server.reply_max, self->server.fence};
    CC_AUTO(cc_mcp_message) response = {0};
    CC_AUTO(cc_buffer) kept = {0};
    bool taken = check_breaker(self, true, err) &&
                 cc_tool_credential_take(&self->credential, &self->server, err);
    self->event.secrets = self->credential.names;
    if (!taken || !reach_server(self, &response, err) ||
        !cc_tool_result(&response, &terms, &self->credential.redactor, result, err) ||
        (self->claim.broker != NULL && !cc_json_dump(*result, JSON_COMPACT, &kept, err))) {
        return false;
    }
    cc_idempotency_finish(&self->claim, cc_buffer_bytes(&kept));
    return true;
}

static json_t *succeed(call *self, json_t *result, cc_span *span) {
    const json_t *meta = json_object_get(result, "_meta");
    bool is_error = cc_member_is_true(result, "isError");
    bool replayed = cc_member_is_true(meta, CC_TOOL_META "replayed");
    const char *note = replayed ? "the first result, replayed"
                       : cc_member_is_true(meta, CC_TOOL_META "truncated") ? "the reply was cut"
                                                                           : NULL;
    cc_audit_finish(&self->broker->state, &self->ticket,
                    is_error ? CC_OUTCOME_ERROR : CC_OUTCOME_SUCCESS,
                    cc_member_is_true(meta, CC_TOOL_META "redacted"), note);
    cc_metrics_count(self->broker->metrics, &calls, replayed ? "replayed" : "answered", 1);
    if (is_error) {
        cc_span_fail(span, "tool_error");
    }
    return cc_mcp_result(self->request->id, json_incref(result));
}

/* A model sees a result, and can mend its call. MCP has an error only for an unknown tool. */
static json_t *fail(call *self, cc_error *cause, cc_span *span) {
    bool denied = cause->code == CC_ERR_UNTRUSTED || cause->code == CC_ERR_USAGE ||
                  cause->code == CC_ERR_LIMIT || self->pin.definition == NULL;
    const char *outcome = self->may_have_run ? "unknown" : denied ? "denied" : "failed";
    /* It may quote a member's name, which the agent chose. */
    cc_redactor_mask(&self->credential.redactor, (uint8_t *)cause->message, strlen(cause->message));
    if (!self->may_have_run) {
        cc_idempotency_release(&self->claim);
    } else if (self->ticket.event_id != 0) {
        cc_error_prepend(cause, "the call was sent, and may or may not have taken effect");
    }
    if (self->ticket.event_id != 0) {
        cc_audit_finish_with(&self->broker->state, &self->ticket, cause);
    } else {
        (void)cc_audit_deny(&self->broker->state, &self->event, cause);
    }
    cc_metrics_count(self->broker->metrics, &calls, outcome, 1);
    cc_span_fail(span, outcome);
    return self->pin.definition == NULL && cause->code == CC_ERR_NOT_FOUND
               ? cc_mcp_error(self->request->id, CC_MCP_INVALID_PARAMS, cause->message)
               : cc_mcp_result(self->request->id, cc_tool_failure(outcome, cause->message));
}

json_t *cc_tool_call(cc_flight *flight, const cc_mcp_message *request, cc_outlet *outlet,
                     cc_span *span) {
    CC_AUTO(call) self = {.broker = cc_sandbox_broker(flight->sandbox),
                          .flight = flight,
                          .request = request,
                          .outlet = outlet,
                          .subject = cc_sandbox_subject(flight->sandbox),
                          .next_review = cc_deadline_in(REVIEW_MS)};
    self.credential = (cc_tool_credential){.broker = self.broker, .subject = &self.subject};
    self.event = (cc_audit_event){.subject = &self.subject,
                                  .tool = "tool.call",
                                  .decision = CC_DECISION_ALLOW,
                                  .effect = CC_EFFECT_EXTERNAL};
    CC_AUTO(json_t) *result = NULL;
    cc_error err;
    if (!identify(&self, &err)) {
        return fail(&self, &err, span);
    }
    cc_span_rename(span, "tools/call %s", self.name.full);
    describe_span(&self, span);
    bool made =
        admit(&self, &err) && claim_key(&self, &result, &err) &&
        (result != NULL || (await_approval(&self, &err) && make_call(&self, &result, &err)));
    return made ? succeed(&self, result, span) : fail(&self, &err, span);
}
