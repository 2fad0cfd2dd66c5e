#include "host/broker/policy/timed.h"

#include <string.h>

#include "common/json_time.h"
#include "common/openssl.h"
#include "common/text.h"
#include "host/broker/policy/document.h"

#define COLUMNS "id, scope, name, user_name, document, reason, granted_by, created_ms, expires_ms"
#define LIVE "tenant = $1 AND user_name = COALESCE($2, user_name) AND expires_ms > $3"

static bool describe(const json_t *row, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *document = NULL;
    return cc_json_parse(cc_bytes_of_text(cc_json_text(row, "document")), "a stored grant",
                         &document, err) &&
           cc_json_pack(out, err, "{s:s, s:s, s:s, s:s, s:O*, s:O*, s:s, s:s, s:o, s:o}", "id",
                        cc_json_text(row, "id"), "scope", cc_json_text(row, "scope"), "name",
                        cc_json_text(row, "name"), "user", cc_json_text(row, "user_name"), "allow",
                        cc_policy_rules(document, "allow"), "tools",
                        json_object_get(json_object_get(document, "tools"), "allow"), "reason",
                        cc_json_text(row, "reason"), "grantedBy", cc_json_text(row, "granted_by"),
                        "createdAt", cc_json_time(cc_json_integer(row, "created_ms")), "expiresAt",
                        cc_json_time(cc_json_integer(row, "expires_ms")));
}

static bool read_grant(const cc_timed_grant *grant, json_t **document, cc_error *err) {
    if (grant->life_ms <= 0 || grant->life_ms > (int64_t)CC_TIMED_GRANT_MAX_S * 1000) {
        return CC_FAIL(err, CC_ERR_USAGE, "a grant lasts from 1 second to %d hours",
                       CC_TIMED_GRANT_MAX_S / 3600);
    }
    if (strlen(grant->reason) > CC_TIMED_REASON_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a reason has at most %d bytes", CC_TIMED_REASON_MAX);
    }
    if (json_array_size(grant->hosts) + json_array_size(grant->tools) == 0) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "a grant needs a rule: --allow or --tool, or the array allow or tools");
    }
    CC_AUTO(json_t) *written = NULL;
    return cc_json_pack(&written, err, "{s:{s:O*}, s:{s:O*}}", "network", "allow", grant->hosts,
                        "tools", "allow", grant->tools) &&
           cc_policy_read(written, document, err);
}

static bool make_room(cc_database *database, const cc_policy_key *key, int64_t now_ms,
                      cc_error *err) {
    CC_AUTO(json_t) *live = NULL;
    return cc_database_run(database, "DELETE FROM policy_grants WHERE expires_ms <= $1",
                           json_pack("[I]", (json_int_t)now_ms), NULL, err) &&
           cc_database_run(
               database,
               "SELECT id FROM policy_grants WHERE tenant = $1 AND scope = $2 AND name = $3",
               json_pack("[sss]", key->tenant, cc_layer_name(key->layer), key->name), &live, err) &&
           (json_array_size(live) < CC_TIMED_GRANTS_MAX ||
            CC_FAIL(err, CC_ERR_LIMIT, "a %s has at most %d grants at a time: revoke one",
                    cc_layer_name(key->layer), CC_TIMED_GRANTS_MAX));
}

/* The intersection holds in any case. This tells the person that the grant would do nothing. */
static bool check_useful(cc_database *database, const cc_timed_grant *grant, cc_layer layer,
                         const json_t *document, cc_error *err) {
    CC_AUTO(cc_rights) *rights = NULL;
    return cc_rights_load(database, grant->subject, &rights, err) &&
           cc_rights_widen(rights, layer, document, grant->by_operator, err) &&
           (cc_rights_check_reachable(rights, document, err) ||
            CC_FAIL_CONTEXT(err, "a grant widens only the %s's own allow rules",
                            cc_layer_name(layer)));
}

bool cc_timed_grant_add(cc_database *database, const cc_timed_grant *grant, json_t **out,
                        cc_error *err) {
    const cc_subject *subject = grant->subject;
    cc_policy_key key = {subject->tenant, subject->sandbox ? CC_LAYER_SANDBOX : CC_LAYER_USER,
                         subject->sandbox ?: subject->user};
    json_int_t now_ms = cc_unix_ms();
    uint8_t random[CC_TIMED_ID_SIZE / 2];
    char id[CC_TIMED_ID_SIZE];
    CC_AUTO(json_t) *document = NULL;
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(cc_transaction) transaction = {0};
    return read_grant(grant, &document, err) && cc_json_dump(document, JSON_COMPACT, &text, err) &&
           cc_random(random, sizeof random, err) &&
           cc_transaction_begin(&transaction, database, CC_COMMIT_DURABLE, err) &&
           make_room(database, &key, now_ms, err) &&
           check_useful(database, grant, key.layer, document, err) &&
           cc_database_get(database,
                           "INSERT INTO policy_grants (" COLUMNS ", tenant, by_operator) VALUES "
                           "($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING " COLUMNS,
                           json_pack("[sssssss II sb]", cc_hex_encode(CC_BYTES_OF(random), id),
                                     cc_layer_name(key.layer), key.name, subject->user,
                                     cc_buffer_text(&text), grant->reason, grant->granted_by,
                                     now_ms, now_ms + grant->life_ms, key.tenant,
                                     grant->by_operator),
                           &row, err) &&
           cc_transaction_commit(&transaction, err) && describe(row, out, err);
}

bool cc_timed_grants_list(cc_database *database, const char *tenant, const char *user, json_t **out,
                          cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_database_run(
            database,
            "SELECT " COLUMNS " FROM policy_grants WHERE " LIVE " ORDER BY expires_ms, id",
            json_pack("[s s? I]", tenant, user, (json_int_t)cc_unix_ms()), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *grant = NULL;
        if (!describe(json_array_get(rows, i), &grant, err)) {
            return false;
        }
        (void)json_array_set_new(rows, i, grant);
    }
    *out = CC_MOVE(rows);
    return true;
}

bool cc_timed_grant_revoke(cc_database *database, const char *tenant, const char *user,
                           const char *id, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(
               database, "DELETE FROM policy_grants WHERE " LIVE " AND id = $4 RETURNING " COLUMNS,
               json_pack("[s s? I s]", tenant, user, (json_int_t)cc_unix_ms(), id), &row, err) &&
           (row == NULL ? CC_FAIL(err, CC_ERR_NOT_FOUND, "there is no such grant, or it has lapsed")
                        : describe(row, out, err));
}
