#include "host/broker/approvals/record.h"

#include <sys/eventfd.h>

#include "common/json_match.h"
#include "common/json_time.h"
#include "common/random_hex.h"
#include "host/broker/approvals/webhooks.h"

#define PURPOSE_SIZE (sizeof "approval " + CC_APPROVAL_ID_SIZE)

static const cc_metric outcomes = {"cc_approvals_total",
                                   "Approvals, by each state that they reached.", "state"};

static const struct {
    const char *state;
    const char *event;
} steps[] = {
    [CC_APPROVAL_APPROVE] = {"approved", "approval.approve"},
    [CC_APPROVAL_DENY] = {"denied", "approval.deny"},
    [CC_APPROVAL_EXPIRE] = {"expired", "approval.expire"},
    [CC_APPROVAL_CANCEL] = {"cancelled", "approval.cancel"},
};

static bool fail_missing(cc_error *err) {
    return CC_FAIL(err, CC_ERR_NOT_FOUND, "the approval was not found");
}

bool cc_approval_row(cc_database *database, const char *id, json_t **out, cc_error *err) {
    return cc_database_get(database, CC_APPROVAL_SELECT "id = $1", json_pack("[s]", id), out,
                           err) &&
           (*out != NULL || fail_missing(err));
}

bool cc_approval_row_for(cc_database *database, const cc_caller *caller, const char *id,
                         json_t **out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_approval_row(database, id, &row, err)) {
        return false;
    }
    if (!cc_caller_may_use(caller, cc_json_text(row, "tenant"), cc_json_text(row, "user_name"))) {
        return fail_missing(err);
    }
    *out = CC_MOVE(row);
    return true;
}

bool cc_approval_is(const json_t *row, const char *state) {
    return cc_json_is(json_object_get(row, "state"), state);
}

static const char *text_or_null(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* *out borrows from the row and from *storage. */
static bool read_subject(const json_t *row, json_t **storage, cc_subject *out, cc_error *err) {
    if (!cc_json_parse(cc_bytes_of_text(cc_json_text(row, "subject")), "an approval's subject",
                       storage, err)) {
        return false;
    }
    *out = (cc_subject){.tenant = text_or_null(row, "tenant"),
                        .user = text_or_null(row, "user_name"),
                        .thread = text_or_null(row, "thread"),
                        .sandbox = text_or_null(row, "sandbox"),
                        .image = text_or_null(*storage, "image"),
                        .release = text_or_null(*storage, "release"),
                        .tee = text_or_null(*storage, "tee"),
                        .measurement = text_or_null(*storage, "measurement"),
                        .simulated = json_is_true(json_object_get(*storage, "simulated"))};
    return true;
}

static bool write_subject(const cc_subject *subject, cc_buffer *out, cc_error *err) {
    CC_AUTO(json_t) *stored = NULL;
    return cc_json_pack(&stored, err, "{s:s*, s:s*, s:s*, s:s*, s:b}", "image", subject->image,
                        "release", subject->release, "tee", subject->tee, "measurement",
                        subject->measurement, "simulated", subject->simulated) &&
           cc_json_dump(stored, JSON_COMPACT, out, err);
}

static json_t *time_of(const json_t *row, const char *column) {
    const json_t *ms = json_object_get(row, column);
    return json_is_integer(ms) ? cc_json_time(json_integer_value(ms)) : json_null();
}

bool cc_approval_present(const json_t *row, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *storage = NULL;
    cc_subject who;
    return read_subject(row, &storage, &who, err) &&
           cc_json_pack(out, err, "{ss ss ss ss ss ss ss? ss sb ss so so so ss? ss?}", "id",
                        cc_json_text(row, "id"), "state", cc_json_text(row, "state"), "action",
                        cc_json_text(row, "action_text"), "tool", cc_json_text(row, "tool"),
                        "tenant", who.tenant, "user", who.user, "thread", who.thread, "sandboxID",
                        who.sandbox, "simulated", who.simulated, "argumentsDigest",
                        cc_json_text(row, "digest"), "createdAt", time_of(row, "created_ms"),
                        "expiresAt", time_of(row, "expires_ms"), "decidedAt",
                        time_of(row, "decided_ms"), "approver", text_or_null(row, "approver"),
                        "reason", text_or_null(row, "reason"));
}

static const char *purpose_of(const char *id, char out[PURPOSE_SIZE]) {
    (void)snprintf(out, PURPOSE_SIZE, "approval %s", id);
    return out;
}

bool cc_approval_add_arguments(const cc_state *state, json_t *description, cc_error *err) {
    const char *id = cc_json_text(description, "id");
    char purpose[PURPOSE_SIZE];
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(cc_secret) *text = NULL;
    if (!cc_database_get(state->database,
                         "SELECT sealed FROM approvals WHERE id = $1 AND sealed <> ''",
                         json_pack("[s]", id), &row, err) ||
        (row != NULL && !cc_vault_unseal(state->vault, purpose_of(id, purpose),
                                         cc_json_text(row, "sealed"), &text, err))) {
        return false;
    }
    json_t *value = text == NULL ? json_null()
                                 : json_stringn((const char *)cc_secret_bytes(text).data,
                                                cc_secret_bytes(text).len);
    return json_object_set_new(description, "arguments", value) == 0 || CC_FAIL_MEMORY(err);
}

static bool announce(const cc_broker *broker, const json_t *row, cc_error *err) {
    CC_AUTO(json_t) *description = NULL;
    if (!cc_approval_present(row, &description, err) ||
        !cc_webhooks_post(broker->state.database, description, err)) {
        return false;
    }
    cc_metrics_count(broker->metrics, &outcomes, cc_json_text(row, "state"), 1);
    (void)eventfd_write(broker->approvals->wake, 1);
    return true;
}

static bool seal_shown(const cc_vault *vault, const char *id, const json_t *shown,
                       cc_buffer *sealed, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    char purpose[PURPOSE_SIZE];
    if (!cc_json_dump(shown, JSON_INDENT(2) | JSON_ENSURE_ASCII, &text, err)) {
        return false;
    }
    return text.len > CC_APPROVAL_SHOWN_MAX
               ? CC_FAIL(err, CC_ERR_LIMIT,
                         "this call needs a person's approval, who can be shown %zu bytes of "
                         "arguments: make it smaller",
                         CC_APPROVAL_SHOWN_MAX)
               : cc_vault_seal(vault, purpose_of(id, purpose), cc_buffer_bytes(&text), sealed, err);
}

bool cc_approval_insert(const cc_broker *broker, const cc_approval_request *request,
                        const char *digest, char id[CC_APPROVAL_ID_SIZE], cc_error *err) {
    const cc_subject *who = request->event->subject;
    CC_AUTO(cc_buffer) subject = {0};
    CC_AUTO(cc_buffer) sealed = {0};
    CC_AUTO(json_t) *row = NULL;
    json_int_t now = cc_unix_ms();
    return cc_random_hex(id, CC_APPROVAL_ID_SIZE, err) && write_subject(who, &subject, err) &&
           seal_shown(broker->state.vault, id, request->shown, &sealed, err) &&
           cc_database_get(
               broker->state.database,
               "INSERT INTO approvals (" CC_APPROVAL_COLUMNS
               ", sealed) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, "
               "'pending', $10, $11, NULL, NULL, NULL, $12) RETURNING " CC_APPROVAL_COLUMNS,
               json_pack("[s s s s? s s s s s I I s]", id, who->tenant, who->user, who->thread,
                         who->sandbox, cc_buffer_text(&subject), request->event->tool,
                         request->action, digest, now, now + broker->approvals->settings.timeout_ms,
                         cc_buffer_text(&sealed)),
               &row, err) &&
           announce(broker, row, err);
}

static bool log_change(const cc_state *state, const json_t *row, const cc_approval_change *change,
                       cc_error *err) {
    CC_AUTO(json_t) *storage = NULL;
    cc_subject subject;
    cc_audit_event event = {.subject = &subject,
                            .tool = steps[change->step].event,
                            .decision = change->step == CC_APPROVAL_APPROVE ? CC_DECISION_ALLOW
                                                                            : CC_DECISION_DENY,
                            .effect = CC_EFFECT_WRITE,
                            .detail = cc_json_text(row, "action_text"),
                            .reason = text_or_null(row, "reason"),
                            .approval_id = cc_json_text(row, "id"),
                            .approver = change->approver};
    return read_subject(row, &storage, &subject, err) && cc_audit_write(state, &event, NULL, err);
}

static bool change_one(const cc_broker *broker, const json_t *before,
                       const cc_approval_change *change, cc_error *err) {
    json_int_t now = cc_unix_ms();
    bool decided = change->approver != NULL;
    const char *reason = change->step != CC_APPROVAL_EXPIRE ? change->reason
                         : cc_approval_is(before, "pending")
                             ? "nobody decided in time"
                             : "it was approved, but the call did not come back in time";
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(
               broker->state.database,
               "UPDATE approvals SET state = $2, expires_ms = $3, decided_ms = $4, approver = $5, "
               "reason = $6 "
               "WHERE id = $1 RETURNING " CC_APPROVAL_COLUMNS,
               json_pack("[s s I o s? s?]", cc_json_text(before, "id"), steps[change->step].state,
                         change->step == CC_APPROVAL_APPROVE
                             ? now + broker->approvals->settings.timeout_ms
                             : cc_json_integer(before, "expires_ms"),
                         decided ? json_integer(now)
                                 : json_incref(json_object_get(before, "decided_ms")),
                         decided ? change->approver : text_or_null(before, "approver"), reason),
               &row, err) &&
           log_change(&broker->state, row, change, err) && announce(broker, row, err);
}

bool cc_approvals_change(const cc_broker *broker, const char *select, json_t *parameters,
                         const cc_approval_change *change, cc_error *err) {
    cc_database *database = broker->state.database;
    CC_AUTO(json_t) *owned = parameters;
    CC_AUTO(json_t) *any = NULL;
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(cc_transaction) transaction = {0};
    /* There is seldom one, and a transaction holds up every broker. */
    if (!cc_database_run(database, select, json_incref(owned), &any, err)) {
        return false;
    }
    if (json_array_size(any) == 0) {
        return true;
    }
    bool changed = cc_transaction_begin(&transaction, database, CC_COMMIT_DURABLE, err) &&
                   cc_database_run(database, select, json_incref(owned), &rows, err);
    for (size_t i = 0; changed && i < json_array_size(rows); i++) {
        changed = change_one(broker, json_array_get(rows, i), change, err);
    }
    return changed && cc_transaction_commit(&transaction, err);
}

bool cc_approvals_expire(const cc_broker *broker, cc_error *err) {
    return cc_approvals_change(broker,
                               CC_APPROVAL_SELECT CC_APPROVAL_IS_OPEN
                               " AND expires_ms <= $1 ORDER BY expires_ms LIMIT 100",
                               json_pack("[I]", (json_int_t)cc_unix_ms()),
                               &(cc_approval_change){.step = CC_APPROVAL_EXPIRE}, err);
}
