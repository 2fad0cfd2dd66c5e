#include "host/broker/secrets/held.h"

#include "host/broker/secrets/permit.h"

void cc_held_drop(cc_held *held) {
    cc_stored_drop(&held->record);
    json_decref(CC_MOVE(held->grant));
}

void cc_holdings_drop(cc_holdings *holdings) {
    for (size_t i = 0; i < holdings->count; i++) {
        cc_held_drop(&holdings->items[i]);
    }
    free(holdings->items);
    *holdings = (cc_holdings){0};
}

static bool format_purpose(const char *holder, const char *secret_id, cc_buffer *out,
                           cc_error *err) {
    return cc_buffer_printf(out, err, "grant 1\n%s\n%s", holder, secret_id);
}

static bool open_grant(const cc_state *state, const char *holder, const char *secret_id,
                       const json_t *row, json_t **grant, cc_error *err) {
    CC_AUTO(cc_buffer) purpose = {0};
    return format_purpose(holder, secret_id, &purpose, err) &&
           (cc_vault_unseal_json(state->vault, cc_buffer_text(&purpose),
                                 cc_json_text(row, "sealed_grant"), grant, err) ||
            CC_FAIL_CONTEXT(err, "cannot open the grant of %s to %s", secret_id, holder));
}

bool cc_holdings_load(const cc_state *state, const char *holder, cc_holdings *out, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    /* With the outer join, a secret whose row is gone reads as one that was changed. */
    if (!cc_database_run(state->database,
                         "SELECT secret_id AS id, tenant, owner, name, r.sealed,"
                         " g.sealed AS sealed_grant FROM secret_grants g"
                         " LEFT JOIN secret_records r ON r.id = secret_id WHERE holder = $1"
                         " ORDER BY name",
                         json_pack("[s]", holder), &rows, err)) {
        return false;
    }
    out->items = calloc(json_array_size(rows) + 1, sizeof *out->items);
    if (out->items == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    while (out->count < json_array_size(rows)) {
        json_t *row = json_array_get(rows, out->count);
        cc_held *held = &out->items[out->count++];
        if (!cc_stored_read(state, row, &held->record, err) ||
            !open_grant(state, holder, held->record.id, row, &held->grant, err)) {
            return false;
        }
    }
    return true;
}

bool cc_grant_get(const cc_state *state, const char *holder, const char *secret_id, json_t **grant,
                  cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(state->database,
                           "SELECT sealed AS sealed_grant FROM secret_grants"
                           " WHERE holder = $1 AND secret_id = $2",
                           json_pack("[ss]", holder, secret_id), &row, err) &&
           (row == NULL || open_grant(state, holder, secret_id, row, grant, err));
}

bool cc_grant_put(const cc_state *state, const char *holder, const char *secret_id,
                  const json_t *grant, cc_error *err) {
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_buffer) sealed = {0};
    return format_purpose(holder, secret_id, &purpose, err) &&
           cc_vault_seal_json(state->vault, cc_buffer_text(&purpose), grant, &sealed, err) &&
           cc_database_run(state->database,
                           "INSERT INTO secret_grants VALUES ($1, $2, $3, $4)"
                           " ON CONFLICT (holder, secret_id) DO UPDATE SET sealed = $4",
                           json_pack("[ssss]", holder, secret_id, cc_json_text(grant, "lineage"),
                                     cc_buffer_text(&sealed)),
                           NULL, err);
}

bool cc_grant_set(const cc_state *state, const char *holder, const char *secret_id, const char *key,
                  json_t *value, cc_error *err) {
    CC_AUTO(json_t) *taken = value;
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *grant = NULL;
    return cc_transaction_begin(&transaction, state->database, CC_COMMIT_DURABLE, err) &&
           cc_grant_get(state, holder, secret_id, &grant, err) &&
           (grant != NULL ||
            CC_FAIL(err, CC_ERR_NOT_FOUND, "there is no such sandbox that holds this secret")) &&
           cc_member_set(grant, key, CC_MOVE(taken), err) &&
           cc_grant_put(state, holder, secret_id, grant, err) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_held_permit(const cc_state *state, const cc_subject *subject, const cc_held *held,
                    int64_t version, cc_error *err) {
    if (cc_member_is_true(held->grant, "revoked")) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "the secret %s was revoked for this sandbox",
                       held->record.name);
    }
    return cc_permit_guest(state, subject, &held->record, version, err);
}
