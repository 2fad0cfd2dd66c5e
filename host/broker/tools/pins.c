#include "host/broker/tools/pins.h"

#include "common/text.h"
#include "host/broker/audit/audit.h"
#include "host/broker/secrets/values.h"
#include "host/broker/tools/store.h"

#define OF_SERVER " WHERE tenant = $1 AND server_name = $2"
#define ROWS_MAX (2 * CC_TOOLS_MAX)

void cc_pin_drop(cc_pin *pin) {
    json_decref(CC_MOVE(pin->definition));
}

static bool parse(const json_t *row, const char *column, json_t **out, cc_error *err) {
    return cc_json_parse(cc_bytes_of_text(cc_json_text(row, column)), "a stored definition", out,
                         err);
}

bool cc_pin_find(cc_database *database, const cc_tool_server *server, const char *tool, cc_pin *out,
                 cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(database,
                         "SELECT digest, definition FROM tool_definitions" OF_SERVER
                         " AND name = $3 AND digest IS NOT NULL",
                         json_pack("[sss]", server->tenant, server->name, tool), &row, err)) {
        return false;
    }
    CC_TEXT_COPY(out->digest, cc_json_text(row, "digest"));
    return row != NULL ? parse(row, "definition", &out->definition, err)
                       : CC_FAIL(err, CC_ERR_NOT_FOUND, "the server %s has no approved tool %s",
                                 server->name, tool);
}

/* Sets "digest", "definition" and perhaps "problem". */
static bool describe_version(const json_t *row, const char *digest_column, const char *column,
                             json_t *out, cc_error *err) {
    CC_AUTO(json_t) *definition = NULL;
    CC_AUTO(cc_schema) *schema = NULL;
    cc_error problem;
    return parse(row, column, &definition, err) &&
           cc_member_set(out, "digest", json_incref(json_object_get(row, digest_column)), err) &&
           cc_member_set(out, "definition", json_incref(definition), err) &&
           (cc_tool_compile(definition, &schema, &problem) ||
            cc_member_set(out, "problem", json_string(problem.message), err));
}

static bool describe(const json_t *row, json_t *list, cc_error *err) {
    bool pinned = *cc_json_text(row, "digest") != '\0';
    bool waits = *cc_json_text(row, "proposed_digest") != '\0';
    CC_AUTO(json_t) *tool = json_pack("{s:s}", "name", cc_json_text(row, "name"));
    CC_AUTO(json_t) *proposed = json_pack("{s:s}", "seenBy", cc_json_text(row, "proposed_by"));
    if ((pinned && !describe_version(row, "digest", "definition", tool, err)) ||
        (waits && !(describe_version(row, "proposed_digest", "proposed", proposed, err) &&
                    cc_member_set(tool, "proposed", json_incref(proposed), err)))) {
        return false;
    }
    const char *status = !pinned                                    ? "new"
                         : waits                                    ? "changed"
                         : json_object_get(tool, "problem") != NULL ? "unusable"
                                                                    : "pinned";
    return cc_member_set(tool, "status", json_string(status), err) &&
           cc_list_add(list, CC_MOVE(tool), err);
}

bool cc_pins_list(cc_database *database, const cc_tool_server *server, json_t **out,
                  cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(json_t) *list = json_array();
    if (!cc_database_run(database, "SELECT * FROM tool_definitions" OF_SERVER " ORDER BY name",
                         json_pack("[ss]", server->tenant, server->name), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (!describe(json_array_get(rows, i), list, err)) {
            return false;
        }
    }
    *out = CC_MOVE(list);
    return true;
}

/* *known gets each row's digests, by the tool's name. */
static bool load_digests(cc_database *database, const cc_tool_server *server, json_t **known,
                         cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(json_t) *by_name = json_object();
    if (!cc_database_run(database,
                         "SELECT name, digest, proposed_digest FROM tool_definitions" OF_SERVER,
                         json_pack("[ss]", server->tenant, server->name), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        if (!cc_member_set(by_name, cc_json_text(row, "name"), json_incref(row), err)) {
            return false;
        }
    }
    *known = CC_MOVE(by_name);
    return true;
}

static bool log_names(const cc_state *state, const cc_subject *subject, const char *action,
                      cc_decision decision, const cc_buffer *names, cc_error *err) {
    cc_audit_event event = {.subject = subject,
                            .tool = action,
                            .decision = decision,
                            .effect = CC_EFFECT_WRITE,
                            .detail = cc_buffer_text(names)};
    return names->len == 0 || cc_audit_write(state, &event, NULL, err);
}

static bool put_proposal(cc_database *database, const cc_subject *witness,
                         const cc_tool_server *server, const char *tool, const json_t *offered,
                         cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    return cc_json_dump(json_object_get(offered, "definition"), JSON_COMPACT, &text, err) &&
           cc_database_run(
               database,
               "INSERT INTO tool_definitions (tenant, server_name, name, "
               "proposed_digest, proposed, proposed_by) VALUES ($1, $2, $3, $4, $5, $6) "
               "ON CONFLICT (tenant, server_name, name) DO UPDATE SET "
               "proposed_digest = $4, proposed = $5, proposed_by = $6",
               json_pack("[ssssss]", server->tenant, server->name, tool,
                         cc_json_text(offered, "digest"), cc_buffer_text(&text), witness->user),
               NULL, err);
}

/* In a transaction. Appends the names of those that it kept. */
static bool propose(const cc_state *state, const cc_subject *witness, const cc_tool_server *server,
                    json_t *offer, cc_buffer *names, cc_error *err) {
    CC_AUTO(json_t) *known = NULL;
    if (!load_digests(state->database, server, &known, err)) {
        return false;
    }
    size_t rows = json_object_size(known);
    const char *tool = NULL;
    const json_t *offered = NULL;
    json_object_foreach (offer, tool, offered) {
        const json_t *row = json_object_get(known, tool);
        const char *digest = cc_json_text(offered, "digest");
        if (strcmp(digest, cc_json_text(row, "digest")) == 0 ||
            strcmp(digest, cc_json_text(row, "proposed_digest")) == 0 ||
            (row == NULL && rows++ >= ROWS_MAX)) {
            continue;
        }
        if (!put_proposal(state->database, witness, server, tool, offered, err) ||
            !cc_buffer_printf(names, err, "%s%s/%s", names->len == 0 ? "" : " ", server->name,
                              tool)) {
            return false;
        }
    }
    return true;
}

bool cc_pins_propose(const cc_state *state, const cc_subject *witness, const cc_tool_server *server,
                     json_t *offer, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(cc_buffer) names = {0};
    return cc_transaction_begin(&transaction, state->database, CC_COMMIT_LAZY, err) &&
           cc_tool_server_check_current(state->database, server, err) &&
           propose(state, witness, server, offer, &names, err) &&
           log_names(state, witness, "tool.change", CC_DECISION_DENY, &names, err) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_pins_review(const cc_state *state, const cc_subject *admin, const cc_tool_server *server,
                    json_t *offer, cc_error *err) {
    CC_AUTO(json_t) *known = NULL;
    CC_AUTO(cc_buffer) names = {0};
    if (!cc_tool_server_check_current(state->database, server, err) ||
        !load_digests(state->database, server, &known, err)) {
        return false;
    }
    const char *tool = NULL;
    const json_t *row = NULL;
    json_object_foreach (known, tool, row) {
        const char *sql = json_object_get(offer, tool) == NULL
                              ? "DELETE FROM tool_definitions" OF_SERVER " AND name = $3"
                              : "UPDATE tool_definitions SET proposed_digest = NULL, proposed = "
                                "NULL, proposed_by = NULL" OF_SERVER " AND name = $3";
        if (!cc_database_run(state->database, sql,
                             json_pack("[sss]", server->tenant, server->name, tool), NULL, err)) {
            return false;
        }
    }
    return propose(state, admin, server, offer, &names, err);
}

bool cc_pins_approve(const cc_state *state, const cc_subject *admin, const cc_tool_server *server,
                     const char *digest, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_database_run(
            state->database,
            "UPDATE tool_definitions SET digest = proposed_digest, definition = "
            "proposed, proposed_digest = NULL, proposed = NULL, proposed_by = NULL" OF_SERVER
            " AND proposed_digest = COALESCE($3, proposed_digest) RETURNING name, digest",
            json_pack("[sss?]", server->tenant, server->name, digest), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        CC_AUTO(cc_buffer) name = {0};
        if (!cc_buffer_printf(&name, err, "%s/%s %s", server->name, cc_json_text(row, "name"),
                              cc_json_text(row, "digest")) ||
            !log_names(state, admin, "tool.approve", CC_DECISION_ALLOW, &name, err)) {
            return false;
        }
    }
    return digest == NULL || json_array_size(rows) > 0 ||
           CC_FAIL(err, CC_ERR_CONFLICT,
                   "no definition with the digest %s waits: see `cc-sandbox tool show %s`", digest,
                   server->name);
}
