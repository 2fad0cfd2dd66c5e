#include "host/broker/secrets/upgrade.h"

#include "host/broker/access/caller.h"
#include "host/broker/broker.h"
#include "host/broker/secrets/settings.h"
#include "host/broker/secrets/stored.h"

/* The first format took some names that are no host's. Such a secret is left unbound. */
static bool convert_settings(const json_t *row, json_t *settings, cc_error *err) {
    json_t *hosts = json_array();
    if (!cc_member_set(settings, "hosts", hosts, err) ||
        !cc_member_set(settings, "mode", json_string(cc_json_text(row, "mode")), err)) {
        return false;
    }
    for (const char *at = cc_json_text(row, "hosts"); *at != '\0'; at += strspn(at, " ")) {
        size_t len = strcspn(at, " ");
        if (!cc_list_add(hosts, json_stringn(at, len), err)) {
            return false;
        }
        at += len;
    }
    if (cc_settings_check(settings, err)) {
        return true;
    }
    cc_broker_log("the secret %s is now bound to no host: %s", cc_json_text(row, "name"),
                  err->message);
    return cc_member_set(settings, "hosts", json_array(), err);
}

static bool convert_body(const json_t *row, cc_bytes value, json_t **body, cc_error *err) {
    json_t *version = json_object_get(row, "version");
    const char *updated = cc_json_text(row, "updated_at");
    return cc_json_pack(body, err, "{s:{}, s:{}, s:[{s:O, s:s, s:b, s:s%}], s:O, s:s, s:s}",
                        "settings", "metadata", "versions", "version", version, "createdAt",
                        updated, "revoked", false, "value", value.data, value.len, "current",
                        version, "createdAt", cc_json_text(row, "created_at"), "updatedAt",
                        updated) &&
           convert_settings(row, json_object_get(*body, "settings"), err);
}

static bool convert(const cc_state *state, const json_t *row, cc_error *err) {
    const char *name = cc_json_text(row, "name");
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_secret) *value = NULL;
    if (!cc_buffer_printf(&purpose, err, "secret\n%s\n%s\n%s", name, cc_json_text(row, "mode"),
                          cc_json_text(row, "hosts"))) {
        return false;
    }
    if (!cc_vault_unseal(state->vault, cc_buffer_text(&purpose), cc_json_text(row, "sealed"),
                         &value, err)) {
        cc_broker_log("cannot convert the secret %s: %s", name, err->message);
        return true;
    }
    CC_AUTO(cc_stored) record = {0};
    if (!cc_stored_new(CC_OWNER_TENANT, CC_OWNER_USER, name, &record, err)) {
        return false;
    }
    json_decref(CC_MOVE(record.body));
    return convert_body(row, cc_secret_bytes(value), &record.body, err) &&
           cc_stored_save(state, &record, err) &&
           cc_database_run(state->database, "DELETE FROM secrets_format1 WHERE name = $1",
                           json_pack("[s]", name), NULL, err);
}

bool cc_secrets_upgrade(const cc_state *state, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_transaction_begin(&transaction, state->database, CC_COMMIT_DURABLE, err) ||
        !cc_database_run(state->database, "SELECT * FROM secrets_format1", json_array(), &rows,
                         err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (!convert(state, json_array_get(rows, i), err)) {
            return false;
        }
    }
    return cc_transaction_commit(&transaction, err);
}
