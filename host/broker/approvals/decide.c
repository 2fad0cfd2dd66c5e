/* A person's side of an approval: list, read and decide. */
#include "common/text.h"
#include "host/broker/access/approver.h"
#include "host/broker/approvals/record.h"

#define REASON_MAX 500

bool cc_approval_describe(const cc_broker *broker, const cc_caller *caller, const char *id,
                          json_t **out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(json_t) *description = NULL;
    if (!cc_approval_row_for(broker->state.database, caller, id, &row, err) ||
        !cc_approval_present(row, &description, err) ||
        !cc_approval_add_arguments(&broker->state, description, err)) {
        return false;
    }
    *out = CC_MOVE(description);
    return true;
}

static bool check_state(const char *state, cc_error *err) {
    static const char *const known[] = {"pending", "approved", "used",
                                        "denied",  "expired",  "cancelled"};
    bool found = state == NULL;
    for (size_t i = 0; i < CC_COUNT(known) && !found; i++) {
        found = strcmp(state, known[i]) == 0;
    }
    return found || CC_FAIL(err, CC_ERR_USAGE,
                            "a state is pending, approved, used, denied, expired or cancelled");
}

/* Only the conditions that apply, so that the database can use their indexes. */
static bool narrow(cc_buffer *sql, json_t *parameters, const char *column, const char *value,
                   cc_error *err) {
    return value == NULL ||
           ((json_array_append_new(parameters, json_string(value)) == 0 || CC_FAIL_MEMORY(err)) &&
            cc_buffer_printf(sql, err, " AND %s = $%zu", column, json_array_size(parameters)));
}

static bool select_rows(cc_database *database, const cc_caller *caller,
                        const cc_approval_filter *filter, json_t **rows, cc_error *err) {
    CC_AUTO(json_t) *last = NULL;
    if (filter->after != NULL &&
        !cc_approval_row_for(database, caller, filter->after, &last, err)) {
        return err->code == CC_ERR_NOT_FOUND &&
               CC_FAIL(err, CC_ERR_USAGE, "nextToken is not one that this route gave");
    }
    CC_AUTO(cc_buffer) sql = {0};
    CC_AUTO(json_t) *parameters =
        json_pack("[s I s I]", caller->tenant, cc_json_integer(last, "created_ms"),
                  cc_json_text(last, "id"), (json_int_t)filter->limit);
    return cc_buffer_printf(&sql, err,
                            CC_APPROVAL_SELECT "tenant = $1 AND (created_ms, id) > ($2, $3)") &&
           narrow(&sql, parameters, "user_name",
                  caller->role >= CC_ROLE_ADMIN ? NULL : caller->user, err) &&
           narrow(&sql, parameters, "state", filter->state, err) &&
           narrow(&sql, parameters, "sandbox", filter->sandbox, err) &&
           cc_buffer_printf(&sql, err, " ORDER BY created_ms, id LIMIT $4") &&
           cc_database_run(database, cc_buffer_text(&sql), CC_MOVE(parameters), rows, err);
}

bool cc_approvals_list(const cc_broker *broker, const cc_caller *caller,
                       const cc_approval_filter *filter, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    if (!check_state(filter->state, err) ||
        !select_rows(broker->state.database, caller, filter, &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *description = NULL;
        if (!cc_approval_present(json_array_get(rows, i), &description, err)) {
            return false;
        }
        (void)json_array_set_new(rows, i, description);
    }
    *out = CC_MOVE(rows);
    return true;
}

static bool check_person(const cc_broker *broker, const cc_caller *caller, const char *id,
                         bool approve, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_approval_row_for(broker->state.database, caller, id, &row, err)) {
        return false;
    }
    cc_subject subject = {.tenant = caller->tenant,
                          .user = caller->user,
                          .thread = json_string_value(json_object_get(row, "thread")),
                          .sandbox = cc_json_text(row, "sandbox")};
    cc_audit_event event = {.subject = &subject,
                            .tool = approve ? "approval.approve" : "approval.deny",
                            .effect = CC_EFFECT_WRITE,
                            .detail = cc_json_text(row, "action_text"),
                            .approval_id = id};
    return cc_approver_check(caller, "decide an approval", err) ||
           cc_audit_deny(&broker->state, &event, err);
}

/* Denying also withdraws an approval that is not used yet, and takes a dead letter off its list. */
static bool check_open(const json_t *row, bool approve, cc_error *err) {
    bool pending = cc_approval_is(row, "pending");
    bool open = approve
                    ? pending && cc_json_integer(row, "expires_ms") > cc_unix_ms()
                    : pending || cc_approval_is(row, "approved") || cc_approval_is(row, "expired");
    return open || CC_FAIL(err, CC_ERR_CONFLICT, "the approval is %s already",
                           pending ? "expired" : cc_json_text(row, "state"));
}

static bool check_reason(const char *reason, cc_error *err) {
    char cleaned[REASON_MAX + 1];
    CC_TEXT_COPY(cleaned, reason == NULL ? "" : reason);
    cc_text_clean(cleaned);
    return reason == NULL || strcmp(cleaned, reason) == 0 ||
           CC_FAIL(err, CC_ERR_USAGE, "a reason is one line of at most %d bytes", REASON_MAX);
}

bool cc_approval_decide(const cc_broker *broker, const cc_caller *caller, const char *id,
                        bool approve, const char *reason, json_t **out, cc_error *err) {
    cc_database *database = broker->state.database;
    cc_approval_change change = {approve ? CC_APPROVAL_APPROVE : CC_APPROVAL_DENY, caller->user,
                                 reason};
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *before = NULL;
    CC_AUTO(json_t) *after = NULL;
    return check_person(broker, caller, id, approve, err) && check_reason(reason, err) &&
           cc_transaction_begin(&transaction, database, CC_COMMIT_DURABLE, err) &&
           cc_approval_row(database, id, &before, err) && check_open(before, approve, err) &&
           cc_approvals_change(broker, CC_APPROVAL_SELECT "id = $1", json_pack("[s]", id), &change,
                               err) &&
           cc_approval_row(database, id, &after, err) && cc_transaction_commit(&transaction, err) &&
           cc_approval_present(after, out, err);
}

bool cc_approvals_deny_all(const cc_broker *broker, const cc_subject *scope,
                           const cc_caller *caller, const char *reason, cc_error *err) {
    CC_AUTO(cc_buffer) sql = {0};
    CC_AUTO(json_t) *parameters = json_pack("[s]", scope->tenant);
    return cc_buffer_printf(&sql, err, CC_APPROVAL_SELECT CC_APPROVAL_IS_OPEN " AND tenant = $1") &&
           narrow(&sql, parameters, "user_name", scope->user, err) &&
           narrow(&sql, parameters, "thread", scope->thread, err) &&
           narrow(&sql, parameters, "sandbox", scope->sandbox, err) &&
           cc_approvals_change(broker, cc_buffer_text(&sql), CC_MOVE(parameters),
                               &(cc_approval_change){CC_APPROVAL_DENY, caller->user, reason}, err);
}

bool cc_approvals_cancel(const cc_broker *broker, const char *sandbox, cc_error *err) {
    return cc_approvals_change(
        broker, CC_APPROVAL_SELECT CC_APPROVAL_IS_OPEN " AND sandbox = $1",
        json_pack("[s]", sandbox),
        &(cc_approval_change){.step = CC_APPROVAL_CANCEL, .reason = "its sandbox has ended"}, err);
}
