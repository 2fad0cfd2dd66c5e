#include "host/broker/secrets/grants.h"

#include "common/text.h"
#include "host/broker/secrets/lease.h"
#include "host/broker/secrets/permit.h"
#include "host/broker/secrets/placeholder.h"
#include "host/broker/secrets/settings.h"

/* One item of cc.secrets, a name in a network rule, or a tool server's secret. */
typedef struct {
    const char *variable; /* NULL for a rule. */
    const char *host;     /* Of a rule, or of a tool server. */
    const char *reference;
    uint64_t version;
    bool for_tools;
} wish;

/* A rejected name is not quoted: it may be a value that was typed in the wrong place. */
bool cc_variable_name_check(const char *name, cc_error *err) {
    return (cc_is_word(name, CC_ALPHANUMERIC "_", CC_SECRET_NAME_MAX) &&
            strspn(name, "0123456789") == 0) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "a name is 1 to %d letters, digits and underscores, and starts with no digit",
                   CC_SECRET_NAME_MAX);
}

/* Cuts `text` up. The owner's name may hold an @. */
static bool read_wish(char *text, wish *out, cc_error *err) {
    char *equals = strchr(text, '=');
    char *reference = equals == NULL ? text : equals + 1;
    char *colon = strrchr(reference, ':');
    char *version = colon == NULL ? reference : colon + 1;
    const char *name = strsep(&version, "@");
    if (equals != NULL) {
        *equals = '\0';
    }
    *out = (wish){.variable = equals == NULL ? name : text, .reference = reference};
    return (version == NULL ||
            cc_number_parse(version, "a secret's version", 1, INT32_MAX, &out->version, err)) &&
           (cc_variable_name_check(out->variable, err) ||
            CC_FAIL_CONTEXT(err, "a secret needs a variable, as in VARIABLE=its-name"));
}

static bool check_wish(const cc_stored *record, const wish *wanted, cc_error *err) {
    if (cc_stored_has_mode(record, "kbs")) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "the secret %s is for the KBS, not for sandboxes",
                       record->name);
    }
    return wanted->host == NULL ||
           cc_settings_bind(json_object_get(record->body, "settings"), wanted->host, 0, false) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "the secret %s is not bound to %s, and only its owner can bind it: cc-sandbox "
                   "secret change %s --host HOST",
                   record->name, wanted->host, record->name);
}

static bool check_room(const cc_state *state, const char *holder, int64_t more, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(state->database,
                           "SELECT count(*) AS held FROM secret_grants WHERE holder = $1",
                           json_pack("[s]", holder), &row, err) &&
           (cc_json_integer(row, "held") + more <= CC_GRANTS_MAX ||
            CC_FAIL(err, CC_ERR_USAGE, "a sandbox has at most %d secrets", CC_GRANTS_MAX));
}

static bool new_grant(const cc_state *state, const cc_subject *subject, const cc_stored *record,
                      const wish *wanted, json_t **grant, cc_error *err) {
    CC_AUTO(json_t) *placeholder = NULL;
    return check_room(state, subject->sandbox, 1, err) &&
           cc_placeholder_new(record, &placeholder, err) &&
           cc_json_pack(grant, err, "{s:s, s:O, s:[], s:I, s:b}", "lineage",
                        subject->lineage ?: subject->sandbox, "placeholder", placeholder,
                        "variables", "pinned", (json_int_t)wanted->version, "forTools",
                        wanted->for_tools);
}

static bool add_variable(json_t *grant, const wish *wanted, cc_error *err) {
    json_t *variables = json_object_get(grant, "variables");
    if (wanted->variable == NULL || cc_list_has(variables, wanted->variable)) {
        return true;
    }
    return (cc_json_integer(grant, "pinned") == (int64_t)wanted->version ||
            CC_FAIL(err, CC_ERR_USAGE, "a sandbox holds one version of a secret")) &&
           cc_list_add(variables, json_string(wanted->variable), err);
}

/* In a transaction. *record is set as soon as it is known, for the caller to log a refusal. */
static bool grant_one(const cc_state *state, const cc_subject *subject, const wish *wanted,
                      cc_stored *record, cc_error *err) {
    CC_AUTO(json_t) *grant = NULL;
    cc_viewer viewer = {subject->tenant, subject->user, false};
    cc_stored_drop(record);
    return cc_stored_find(state, &viewer, wanted->reference, record, err) &&
           cc_permit_user(state, subject, record, (int64_t)wanted->version, err) &&
           check_wish(record, wanted, err) &&
           cc_grant_get(state, subject->sandbox, record->id, &grant, err) &&
           (grant != NULL || new_grant(state, subject, record, wanted, &grant, err)) &&
           (wanted->for_tools || cc_member_set(grant, "forTools", json_false(), err)) &&
           add_variable(grant, wanted, err) &&
           cc_permit_log(state, record,
                         (cc_audit_event){.subject = subject,
                                          .tool = "secret.grant",
                                          .detail = wanted->variable,
                                          .host = wanted->host},
                         NULL, err) &&
           cc_grant_put(state, subject->sandbox, record->id, grant, err);
}

static bool grant_all(const cc_state *state, const cc_subject *subject, const json_t *wanted,
                      cc_stored *last, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *owners = json_object(); /* The id of each variable's secret. */
    if (!cc_transaction_begin(&transaction, state->database, CC_COMMIT_LAZY, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        CC_AUTO(cc_buffer) text = {0};
        wish one;
        if (!cc_buffer_printf(&text, err, "%s", json_string_value(json_array_get(wanted, i))) ||
            !read_wish((char *)text.data, &one, err) ||
            !grant_one(state, subject, &one, last, err)) {
            return false;
        }
        if (strcmp(cc_member_text(owners, one.variable, last->id), last->id) != 0) {
            return CC_FAIL(err, CC_ERR_USAGE, "two secrets have the variable %s", one.variable);
        }
        if (!cc_member_set(owners, one.variable, json_string(last->id), err)) {
            return false;
        }
    }
    return cc_transaction_commit(&transaction, err);
}

static bool deny(const cc_state *state, const cc_subject *subject, const cc_stored *record,
                 const char *tool, const cc_error *cause) {
    return cc_permit_deny(state, record, (cc_audit_event){.subject = subject, .tool = tool}, cause);
}

bool cc_secrets_grant(const cc_broker *broker, const cc_subject *subject, const json_t *wanted,
                      cc_error *err) {
    if (wanted == NULL || (json_is_array(wanted) && json_array_size(wanted) == 0)) {
        return true;
    }
    if (!cc_is_text_list(wanted, CC_GRANTS_MAX)) {
        return CC_FAIL(err, CC_ERR_USAGE, "cc.secrets lists at most %d names", CC_GRANTS_MAX);
    }
    CC_AUTO(cc_stored) last = {0};
    return grant_all(&broker->state, subject, wanted, &last, err) ||
           deny(&broker->state, subject, &last, "secret.grant", err);
}

static bool commit_one(const cc_state *state, const cc_subject *subject, const wish *wanted,
                       cc_stored *record, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return cc_transaction_begin(&transaction, state->database, CC_COMMIT_LAZY, err) &&
           grant_one(state, subject, wanted, record, err) &&
           cc_transaction_commit(&transaction, err);
}

static bool grant_alone(const cc_state *state, const cc_subject *subject, wish wanted,
                        cc_error *err) {
    CC_AUTO(cc_stored) record = {0};
    return commit_one(state, subject, &wanted, &record, err) ||
           deny(state, subject, &record, "secret.grant", err);
}

bool cc_secrets_grant_to_rule(const cc_broker *broker, const cc_subject *subject, const char *name,
                              const char *host, cc_error *err) {
    return grant_alone(&broker->state, subject, (wish){.host = host, .reference = name}, err);
}

bool cc_secrets_grant_to_tool(const cc_broker *broker, const cc_subject *subject, const char *name,
                              const char *host, cc_error *err) {
    return grant_alone(&broker->state, subject,
                       (wish){.host = host, .reference = name, .for_tools = true}, err);
}

/* AWS's clients read these. The guest's signature is thrown away, so any secret key will do. */
static bool set_aws_variables(const cc_held *held, json_t *variables, cc_error *err) {
    const char *region = cc_member_text(cc_stored_setting(&held->record, "sigv4"), "region", NULL);
    const char *placeholder = cc_json_text(held->grant, "placeholder");
    CC_AUTO(json_t) *usual = NULL;
    return region == NULL ||
           (cc_json_pack(&usual, err, "{s:s, s:s, s:s, s:s}", "AWS_ACCESS_KEY_ID", placeholder,
                         "AWS_SECRET_ACCESS_KEY", placeholder, "AWS_REGION", region,
                         "AWS_DEFAULT_REGION", region) &&
            (json_object_update_missing(variables, usual) == 0 || CC_FAIL_MEMORY(err)));
}

/* A resumed workload gets the current version, and may still hold the earlier ones. */
static bool note_release(const cc_state *state, const char *holder, const cc_held *held,
                         json_t *number, cc_error *err) {
    CC_AUTO(json_t) *all = json_copy(json_object_get(held->grant, "released")) ?: json_array();
    return (json_equal(json_array_get(all, json_array_size(all) - 1), number) ||
            cc_list_add(all, json_incref(number), err)) &&
           cc_grant_set(state, holder, held->record.id, "released", CC_MOVE(all), err);
}

/* The grant notes the release first, so that no snapshot can hold a value without that note. */
static bool release(const cc_broker *broker, const cc_subject *subject, cc_held *held,
                    const char **value, cc_error *err) {
    const cc_state *state = &broker->state;
    const json_t *version =
        cc_stored_version(&held->record, cc_json_integer(held->grant, "pinned"));
    if (!cc_lease_value(broker, subject, held, value, err) ||
        !cc_permit_charge(state, &held->record,
                          (cc_audit_event){.subject = subject, .tool = "secret.release"}, err) ||
        !note_release(state, subject->sandbox, held, json_object_get(version, "version"), err)) {
        return false;
    }
    cc_broker_log("sandbox %s: sending the secret %s%s", subject->sandbox, held->record.name,
                  subject->simulated ? " (simulated TEE)" : "");
    return true;
}

static bool deliver_one(const cc_broker *broker, const cc_subject *subject, cc_held *held,
                        bool restored, json_t *variables, json_t *outcome, cc_error *err) {
    const json_t *names = json_object_get(held->grant, "variables");
    const char *value = cc_json_text(held->grant, "placeholder");
    bool released = cc_stored_has_mode(&held->record, "release") && json_array_size(names) > 0;
    if (((released || !restored) && !cc_held_permit(&broker->state, subject, held,
                                                    cc_json_integer(held->grant, "pinned"), err)) ||
        (released && !release(broker, subject, held, &value, err))) {
        return deny(&broker->state, subject, &held->record,
                    released ? "secret.release" : "secret.grant", err);
    }
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!cc_member_set(variables, name, json_string(value), err) ||
            !set_aws_variables(held, variables, err) ||
            !cc_list_add(outcome, json_pack("{s:s, s:b}", "name", name, "released", released),
                         err)) {
            return false;
        }
    }
    return true;
}

static bool deliver_all(const cc_broker *broker, const cc_subject *subject, bool restored,
                        json_t *variables, json_t **outcome, cc_error *err) {
    CC_AUTO(cc_holdings) holdings = {0};
    CC_AUTO(json_t) *list = json_array();
    if (!cc_holdings_load(&broker->state, subject->sandbox, &holdings, err)) {
        return false;
    }
    for (size_t i = 0; i < holdings.count; i++) {
        if (!deliver_one(broker, subject, &holdings.items[i], restored, variables, list, err)) {
            return false;
        }
    }
    *outcome = CC_MOVE(list);
    return true;
}

bool cc_secrets_deliver(const cc_broker *broker, const cc_subject *subject, json_t *variables,
                        json_t **outcome, cc_error *err) {
    return deliver_all(broker, subject, false, variables, outcome, err);
}

bool cc_secrets_deliver_again(const cc_broker *broker, const cc_subject *subject, json_t *variables,
                              json_t **outcome, cc_error *err) {
    return deliver_all(broker, subject, true, variables, outcome, err);
}

/* What `to` holds already was granted for a new workload, which the inherited one replaces. */
bool cc_secrets_inherit(const cc_broker *broker, const char *from, const char *to, cc_error *err) {
    const cc_state *state = &broker->state;
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(cc_holdings) holdings = {0};
    if (!cc_transaction_begin(&transaction, state->database, CC_COMMIT_DURABLE, err) ||
        !cc_holdings_load(state, from, &holdings, err)) {
        return false;
    }
    for (size_t i = 0; i < holdings.count; i++) {
        const cc_held *held = &holdings.items[i];
        (void)json_object_del(held->grant, "leases");
        if (!cc_grant_put(state, to, held->record.id, held->grant, err)) {
            return false;
        }
    }
    return check_room(state, to, 0, err) && cc_transaction_commit(&transaction, err);
}

static bool check_released(const cc_state *state, const cc_subject *subject, const cc_held *held,
                           const json_t *versions, cc_error *err) {
    for (size_t i = 0; i < json_array_size(versions); i++) {
        if (!cc_held_permit(state, subject, held, json_integer_value(json_array_get(versions, i)),
                            err)) {
            return false;
        }
    }
    return cc_stored_has_mode(&held->record, "release") ||
           CC_FAIL(err, CC_ERR_UNTRUSTED, "the secret %s is no longer released", held->record.name);
}

static bool restore_one(const cc_state *state, const cc_subject *subject, const cc_held *held,
                        cc_error *err) {
    const cc_stored *record = &held->record;
    const json_t *versions = json_object_get(held->grant, "released");
    if (versions == NULL) {
        return true; /* A placeholder is judged at each use. */
    }
    if (!check_released(state, subject, held, versions, err)) {
        cc_error_prepend(err, "the saved state holds a secret that this guest may not have");
        return deny(state, subject, record, "secret.restore", err);
    }
    return cc_permit_log(state, record,
                         (cc_audit_event){.subject = subject, .tool = "secret.restore"}, NULL, err);
}

bool cc_secrets_restore(const cc_broker *broker, const cc_subject *subject, cc_error *err) {
    CC_AUTO(cc_holdings) holdings = {0};
    if (!cc_holdings_load(&broker->state, subject->sandbox, &holdings, err)) {
        return false;
    }
    for (size_t i = 0; i < holdings.count; i++) {
        if (!restore_one(&broker->state, subject, &holdings.items[i], err)) {
            return false;
        }
    }
    cc_secrets_suspend(broker, subject->sandbox);
    return true;
}

void cc_secrets_suspend(const cc_broker *broker, const char *holder) {
    CC_AUTO(cc_holdings) holdings = {0};
    cc_error err;
    bool done = cc_holdings_load(&broker->state, holder, &holdings, &err);
    for (size_t i = 0; i < holdings.count; i++) {
        done &= cc_lease_give_back(broker, holder, &holdings.items[i], &err);
    }
    if (!done) {
        cc_broker_log("sandbox %s: a minted credential is left to expire: %s", holder, err.message);
    }
}

static bool forget(cc_database *database, const char *holder, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_transaction_begin(&transaction, database, CC_COMMIT_LAZY, err) ||
        !cc_database_run(database, "DELETE FROM secret_grants WHERE holder = $1 RETURNING *",
                         json_pack("[s]", holder), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *id = cc_json_text(json_array_get(rows, i), "secret_id");
        const char *lineage = cc_json_text(json_array_get(rows, i), "lineage");
        if (!cc_database_run(database,
                             "DELETE FROM secret_budgets WHERE secret_id = $1 AND lineage = $2"
                             " AND NOT EXISTS (SELECT 1 FROM secret_grants"
                             " WHERE secret_id = $1 AND lineage = $2)",
                             json_pack("[ss]", id, lineage), NULL, err) ||
            !cc_database_run(database,
                             "DELETE FROM secret_records WHERE id = $1 AND deleted = 1"
                             " AND NOT EXISTS (SELECT 1 FROM secret_grants WHERE secret_id = $1)",
                             json_pack("[s]", id), NULL, err)) {
            return false;
        }
    }
    return cc_transaction_commit(&transaction, err);
}

void cc_secrets_end(const cc_broker *broker, const char *holder) {
    cc_error err;
    cc_secrets_suspend(broker, holder);
    if (!forget(broker->state.database, holder, &err)) {
        cc_broker_log("sandbox %s: cannot forget its secrets: %s", holder, err.message);
    }
}
