#include "host/broker/stop/switch.h"

#include "common/json_time.h"
#include "common/text.h"
#include "host/broker/access/accounts.h"
#include "host/broker/access/approver.h"
#include "host/broker/access/keys.h"
#include "host/broker/approvals/approvals.h"
#include "host/broker/launch/spec.h"

#define ID_BYTES 10

/* NULL for SQL's NULL. */
static const char *column(const json_t *row, const char *name) {
    return json_string_value(json_object_get(row, name));
}

static cc_subject scope_of(const json_t *row) {
    return (cc_subject){.tenant = column(row, "tenant"),
                        .user = column(row, "user_name"),
                        .thread = column(row, "thread"),
                        .sandbox = column(row, "sandbox")};
}

static json_t *describe(const json_t *row) {
    return json_pack("{s:s, s:s, s:s, s:s, s:s?, s:s, s:{s:s, s:s, s:s}, s:o}", "id",
                     column(row, "id"), "scope", column(row, "scope"), "name", column(row, "name"),
                     "tenant", column(row, "tenant"), "user", column(row, "user_name"), "reason",
                     column(row, "reason"), "by", "tenant", column(row, "by_tenant"), "name",
                     column(row, "by_user"), "role", column(row, "by_role"), "createdAt",
                     cc_json_time(cc_json_integer(row, "created_ms")));
}

/* The event is in the log of those whom it concerns, and names the person as its approver. */
static bool log_change(const cc_broker *broker, const cc_caller *caller, const char *tool,
                       const json_t *row, const json_t *description, cc_error *err) {
    CC_AUTO(cc_buffer) detail = {0};
    CC_AUTO(cc_buffer) person = {0};
    cc_subject scope = scope_of(row);
    bool foreign = strcmp(caller->tenant, scope.tenant) != 0;
    return cc_json_dump(description, JSON_COMPACT, &detail, err) &&
           cc_buffer_printf(&person, err, "%s%s%s", foreign ? caller->tenant : "",
                            foreign ? "/" : "", caller->user) &&
           cc_audit_write(&broker->state,
                          &(cc_audit_event){.subject = &scope,
                                            .tool = tool,
                                            .decision = CC_DECISION_ALLOW,
                                            .effect = CC_EFFECT_WRITE,
                                            .detail = cc_buffer_text(&detail),
                                            .approver = cc_buffer_text(&person)},
                          NULL, err);
}

static bool log_refusal(const cc_broker *broker, const cc_caller *caller, const char *tool,
                        const cc_error *cause) {
    cc_subject subject = {.tenant = caller->tenant, .user = caller->user};
    cc_audit_event event = {.subject = &subject, .tool = tool, .effect = CC_EFFECT_WRITE};
    return cause->code == CC_ERR_UNTRUSTED && cc_audit_deny(&broker->state, &event, cause);
}

static bool reaches(const cc_caller *caller, const char *tenant, const char *user) {
    return caller->role == CC_ROLE_OPERATOR || cc_caller_may_use(caller, tenant, user ?: "");
}

/* What a request covers. `scope` borrows from the rest, the request and the caller. */
typedef struct {
    cc_subject scope;
    json_t *sandbox;
} target;

static void target_drop(target *self) {
    json_decref(self->sandbox);
}

static bool aim_at_sandbox(cc_database *database, const cc_caller *caller, const char *id,
                           target *self, cc_error *err) {
    if (!cc_database_get(database, "SELECT creator FROM sandboxes WHERE id = $1 AND tenant = $2",
                         json_pack("[s, s]", id, self->scope.tenant), &self->sandbox, err)) {
        return false;
    }
    self->scope.sandbox = id;
    self->scope.user = column(self->sandbox, "creator");
    return (self->sandbox != NULL && reaches(caller, self->scope.tenant, self->scope.user)) ||
           CC_FAIL(err, CC_ERR_NOT_FOUND, "The sandbox was not found");
}

/* It need have no sandbox yet. Anyone may choose any name, so a member stops only their own. */
static bool aim_at_thread(const cc_caller *caller, const char *name, target *self, cc_error *err) {
    self->scope.thread = name;
    self->scope.user = caller->role < CC_ROLE_ADMIN ? caller->user : NULL;
    return (name[0] != '\0' && strlen(name) <= CC_SPEC_THREAD_MAX &&
            cc_text_is_printable(cc_bytes_of_text(name))) ||
           CC_FAIL(err, CC_ERR_USAGE, "a thread is 1 to %d bytes of printable ASCII",
                   CC_SPEC_THREAD_MAX);
}

static bool aim_at_user(cc_database *database, const cc_caller *caller, const char *name,
                        target *self, cc_error *err) {
    cc_caller user;
    self->scope.user = name;
    return cc_user_find(database, self->scope.tenant, name, &user, err) &&
           ((reaches(caller, user.tenant, user.user) && caller->role >= user.role) ||
            CC_FAIL(err, CC_ERR_UNTRUSTED, "the role %s cannot stop another user who is %s",
                    cc_role_name(caller->role), cc_role_name(user.role)));
}

static bool aim(cc_database *database, const cc_caller *caller, const cc_stop_request *request,
                target *self, cc_error *err) {
    CC_AUTO(json_t) *known = NULL;
    bool whole = strcmp(request->scope, "tenant") == 0;
    const char *tenant = self->scope.tenant = whole ? request->name : request->tenant;
    if (caller->role != CC_ROLE_OPERATOR && strcmp(tenant, caller->tenant) != 0) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "the tenant %s was not found", tenant);
    }
    if (!cc_tenant_describe(database, tenant, &known, err)) {
        return false;
    }
    if (whole) {
        return caller->role >= CC_ROLE_ADMIN ||
               CC_FAIL(err, CC_ERR_UNTRUSTED, "only an admin may stop a tenant");
    }
    if (strcmp(request->scope, "sandbox") == 0) {
        return aim_at_sandbox(database, caller, request->name, self, err);
    }
    if (strcmp(request->scope, "thread") == 0) {
        return aim_at_thread(caller, request->name, self, err);
    }
    return strcmp(request->scope, "user") == 0
               ? aim_at_user(database, caller, request->name, self, err)
               : CC_FAIL(err, CC_ERR_USAGE, "the scope is sandbox, thread, user or tenant");
}

/* The limit is each person's own, so that nobody can use up another's switch. */
static bool insert(cc_database *database, const cc_caller *caller, const cc_stop_request *request,
                   const cc_subject *scope, json_t **row, cc_error *err) {
    CC_AUTO(json_t) *made = NULL;
    uint8_t id[ID_BYTES];
    return cc_database_get(database,
                           "SELECT count(*) AS n FROM stops WHERE by_tenant = $1 AND by_user = $2",
                           json_pack("[s, s]", caller->tenant, caller->user), &made, err) &&
           (cc_json_integer(made, "n") < CC_STOPS_MAX ||
            CC_FAIL(err, CC_ERR_LIMIT, "you have %d stops in force: lift one", CC_STOPS_MAX)) &&
           cc_random(id, sizeof id, err) &&
           cc_database_get(database,
                           "INSERT INTO stops (id, scope, name, tenant, user_name, thread, sandbox,"
                           " reason, by_tenant, by_user, by_role, created_ms) VALUES ($1, $2, $3,"
                           " $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING *",
                           json_pack("[o, s, s, s, s?, s?, s?, s, s, s, s, I]",
                                     cc_json_hex(CC_BYTES_OF(id)), request->scope, request->name,
                                     scope->tenant, scope->user, scope->thread, scope->sandbox,
                                     request->reason, caller->tenant, caller->user,
                                     cc_role_name(caller->role), (json_int_t)cc_unix_ms()),
                           row, err);
}

/* A sandbox has its row before it asks cc_stop_check(), so it is either found or refused. */
static bool record(cc_database *database, const cc_caller *caller, const cc_stop_request *request,
                   const cc_subject *scope, json_t **row, cc_error *err) {
    return cc_database_get(database,
                           "SELECT * FROM stops WHERE tenant = $1 AND scope = $2 AND name = $3"
                           " AND by_tenant = $4 AND by_user = $5 AND by_role = $6",
                           json_pack("[s, s, s, s, s, s]", scope->tenant, request->scope,
                                     request->name, caller->tenant, caller->user,
                                     cc_role_name(caller->role)),
                           row, err) &&
           (*row != NULL || insert(database, caller, request, scope, row, err)) &&
           cc_database_run(database,
                           "INSERT INTO stopped_sandboxes (sandbox, stop_id)"
                           " SELECT b.id, s.id FROM stops s JOIN sandboxes b ON b.tenant = s.tenant"
                           " WHERE s.id = $1 AND (s.user_name IS NULL OR s.user_name = b.creator)"
                           " AND (s.thread IS NULL OR s.thread = b.thread)"
                           " AND (s.sandbox IS NULL OR s.sandbox = b.id) ON CONFLICT DO NOTHING",
                           json_pack("[s]", column(*row, "id")), NULL, err);
}

/* The caller keeps the approver keys with which to lift it, and nobody takes a higher role's. */
static bool revoke_keys(cc_database *database, const cc_caller *caller, const cc_subject *scope,
                        json_t **revoked, cc_error *err) {
    return scope->sandbox != NULL || scope->thread != NULL ||
           cc_database_run(
               database,
               "DELETE FROM api_keys WHERE tenant = $1 AND user_name = coalesce($2, user_name)"
               " AND NOT (approver = 1 AND tenant = $3 AND user_name = $4) AND user_name NOT IN"
               " (SELECT name FROM users WHERE tenant = $1 AND role = $5) RETURNING id",
               json_pack("[s, s?, s, s, s]", scope->tenant, scope->user, caller->tenant,
                         caller->user,
                         caller->role == CC_ROLE_OPERATOR ? "" : cc_role_name(CC_ROLE_OPERATOR)),
               revoked, err);
}

static bool pull(const cc_broker *broker, const cc_caller *caller, const cc_stop_request *request,
                 json_t **out, cc_error *err) {
    cc_database *database = broker->state.database;
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(target) aimed = {0};
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(json_t) *revoked = NULL;
    if (!cc_transaction_begin(&transaction, database, CC_COMMIT_DURABLE, err) ||
        !cc_keys_confirm(database, caller, err) || !aim(database, caller, request, &aimed, err) ||
        !record(database, caller, request, &aimed.scope, &row, err) ||
        !revoke_keys(database, caller, &aimed.scope, &revoked, err)) {
        return false;
    }
    CC_AUTO(json_t) *description = describe(row);
    if (json_object_set_new(description, "keysRevoked",
                            json_integer((json_int_t)json_array_size(revoked))) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    if (!log_change(broker, caller, "stop.create", row, description, err) ||
        !cc_approvals_deny_all(broker, &aimed.scope, caller, "the kill switch was pulled", err) ||
        !cc_transaction_commit(&transaction, err)) {
        return false;
    }
    *out = CC_MOVE(description);
    return true;
}

bool cc_stop_pull(const cc_broker *broker, const cc_caller *caller, const cc_stop_request *request,
                  json_t **out, cc_error *err) {
    if (strlen(request->reason) > CC_STOP_REASON_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a reason is at most %d bytes", CC_STOP_REASON_MAX);
    }
    return (cc_approver_check(caller, "pull the kill switch", err) &&
            pull(broker, caller, request, out, err)) ||
           log_refusal(broker, caller, "stop.create", err);
}

static bool may_see(const cc_caller *caller, const json_t *row) {
    bool whole = strcmp(column(row, "scope"), "tenant") == 0;
    return reaches(caller, column(row, "tenant"), whole ? caller->user : column(row, "user_name"));
}

static bool check_lifter(const cc_caller *caller, const json_t *row, cc_error *err) {
    cc_role needed = CC_ROLE_OPERATOR;
    if (row == NULL || !may_see(caller, row)) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "the stop was not found");
    }
    return cc_approver_check(caller, "lift a stop", err) &&
           cc_role_parse(column(row, "by_role"), &needed, err) &&
           (caller->role >= needed ||
            CC_FAIL(err, CC_ERR_UNTRUSTED, "lifting this stop needs the role %s, which made it",
                    cc_role_name(needed)));
}

static bool lift(const cc_broker *broker, const cc_caller *caller, const char *id, cc_error *err) {
    cc_database *database = broker->state.database;
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *row = NULL;
    if (!cc_transaction_begin(&transaction, database, CC_COMMIT_DURABLE, err) ||
        !cc_keys_confirm(database, caller, err) ||
        !cc_database_get(database, "SELECT * FROM stops WHERE id = $1", json_pack("[s]", id), &row,
                         err) ||
        !check_lifter(caller, row, err)) {
        return false;
    }
    CC_AUTO(json_t) *description = describe(row);
    return cc_database_run(database, "DELETE FROM stopped_sandboxes WHERE stop_id = $1",
                           json_pack("[s]", id), NULL, err) &&
           cc_database_run(database, "DELETE FROM stops WHERE id = $1", json_pack("[s]", id), NULL,
                           err) &&
           log_change(broker, caller, "stop.lift", row, description, err) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_stop_lift(const cc_broker *broker, const cc_caller *caller, const char *id, cc_error *err) {
    return lift(broker, caller, id, err) || log_refusal(broker, caller, "stop.lift", err);
}

/* With their own tenant's, operators see those that operators made elsewhere. */
bool cc_stops_list(cc_database *database, const cc_caller *caller, const char *tenant,
                   const char *after, size_t limit, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    bool everywhere = caller->role == CC_ROLE_OPERATOR && strcmp(tenant, caller->tenant) == 0;
    if (!cc_database_run(
            database,
            "SELECT * FROM stops WHERE (tenant = $1 OR by_role = $2) AND id > $3"
            " AND (user_name = $4 OR $4 = '' OR scope = 'tenant') ORDER BY id LIMIT $5",
            json_pack("[s, s, s, s, I]", tenant, everywhere ? cc_role_name(CC_ROLE_OPERATOR) : "",
                      after, caller->role < CC_ROLE_ADMIN ? caller->user : "", (json_int_t)limit),
            &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (json_array_set_new(rows, i, describe(json_array_get(rows, i))) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    *out = CC_MOVE(rows);
    return true;
}

/* One that is ending may still have its guest and its minted credentials. */
bool cc_stop_count(cc_database *database, const char *id, json_t **out, cc_error *err) {
    return cc_database_get(
        database,
        "SELECT count(CASE WHEN b.state = 'ended' AND b.end_ms >= s.created_ms THEN 1 END) AS "
        "ended,"
        " count(CASE WHEN b.state = 'paused' THEN 1 END) AS paused,"
        " count(CASE WHEN b.state NOT IN ('ended', 'paused') THEN 1 END) AS running"
        " FROM stops s JOIN stopped_sandboxes f ON f.stop_id = s.id"
        " JOIN sandboxes b ON b.id = f.sandbox WHERE s.id = $1",
        json_pack("[s]", id), out, err);
}
