#include "host/broker/state/secrets.h"

#include <string.h>

#include "common/clock.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define DESCRIBED "name, mode, hosts, version, created_at, updated_at"
#define HOST_NAME_MAX_LEN 253

/* A rejected name is not quoted: it may be a value that was typed in the wrong place. */
bool cc_variable_name_check(const char *name, cc_error *err) {
    size_t len = strlen(name);
    return (len > 0 && len <= CC_SECRET_NAME_MAX && strspn(name, LETTERS DIGITS "_") == len &&
            strspn(name, DIGITS) == 0) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "a name is 1 to %d letters, digits and underscores, and starts with no digit",
                   CC_SECRET_NAME_MAX);
}

/* Appends the hosts, separated by spaces. */
static bool join_hosts(json_t *hosts, cc_buffer *out, cc_error *err) {
    if ((hosts != NULL && !json_is_array(hosts)) || json_array_size(hosts) > CC_SECRET_HOSTS_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "hosts must be a list of at most %d names",
                       CC_SECRET_HOSTS_MAX);
    }
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const char *host = json_string_value(json_array_get(hosts, i));
        size_t len = host == NULL ? 0 : strlen(host);
        if (len == 0 || len > HOST_NAME_MAX_LEN || strspn(host, LETTERS DIGITS ".-") != len) {
            return CC_FAIL(err, CC_ERR_USAGE, "host %zu must be a name such as api.example.com",
                           i + 1);
        }
        if (!cc_buffer_printf(out, err, "%s%s", i == 0 ? "" : " ", host)) {
            return false;
        }
    }
    return true;
}

static bool format_purpose(const char *name, const char *mode, const char *hosts, cc_buffer *out,
                           cc_error *err) {
    return cc_buffer_printf(out, err, "secret\n%s\n%s\n%s", name, mode, hosts);
}

static json_t *describe(const json_t *row) {
    json_t *hosts = json_array();
    for (const char *at = cc_json_text(row, "hosts"); *at != '\0'; at += strspn(at, " ")) {
        size_t len = strcspn(at, " ");
        (void)json_array_append_new(hosts, json_stringn(at, len));
        at += len;
    }
    const char *name = cc_json_text(row, "name");
    return json_pack("{s:s, s:s, s:O, s:{}, s:s, s:s, s:{s:s, s:o}}", "secretID", name, "name",
                     name, "currentVersion", json_object_get(row, "version"), "metadata",
                     "createdAt", cc_json_text(row, "created_at"), "updatedAt",
                     cc_json_text(row, "updated_at"), "cc", "mode", cc_json_text(row, "mode"),
                     "hosts", hosts);
}

static bool check_entry(const cc_secret_entry *entry, cc_error *err) {
    size_t len = strlen(entry->value);
    if (len == 0 || len > CC_SECRET_VALUE_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a secret's value is 1 to %zu bytes, not %zu",
                       CC_SECRET_VALUE_MAX, len);
    }
    if (entry->release && json_array_size(entry->hosts) > 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "a released secret cannot be bound to hosts: choose one");
    }
    return cc_variable_name_check(entry->name, err);
}

bool cc_secrets_set(const cc_state *state, const cc_secret_entry *entry, json_t **description,
                    cc_error *err) {
    const char *mode = entry->release ? "release" : "inject";
    CC_AUTO(cc_buffer) hosts = {0};
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_buffer) sealed = {0};
    CC_AUTO(json_t) *row = NULL;
    char now[CC_TIME_SIZE];
    if (!check_entry(entry, err) || !join_hosts(entry->hosts, &hosts, err) ||
        !format_purpose(entry->name, mode, cc_buffer_text(&hosts), &purpose, err) ||
        !cc_vault_seal(state->vault, cc_buffer_text(&purpose), cc_bytes_of_text(entry->value),
                       &sealed, err) ||
        !cc_database_get(state->database,
                         "INSERT INTO secrets SELECT $1, $2, $3, $4, 1, $5, $5"
                         " WHERE (SELECT count(*) FROM secrets WHERE name <> $1) < $6"
                         " ON CONFLICT (name) DO UPDATE SET mode = $2, hosts = $3, sealed = $4,"
                         " version = version + 1, updated_at = $5 RETURNING " DESCRIBED,
                         json_pack("[sssssi]", entry->name, mode, cc_buffer_text(&hosts),
                                   cc_buffer_text(&sealed), cc_time_format(time(NULL), now),
                                   CC_SECRETS_MAX),
                         &row, err)) {
        return false;
    }
    if (row == NULL) {
        return CC_FAIL(err, CC_ERR_LIMIT, "there are %d secrets already: remove one",
                       CC_SECRETS_MAX);
    }
    return cc_json_pack(description, err, "o", describe(row));
}

/* Runs `sql` for the secret `name`, which must exist. */
static bool get_named(const cc_state *state, const char *sql, const char *name, json_t **row,
                      cc_error *err) {
    if (!cc_variable_name_check(name, err) ||
        !cc_database_get(state->database, sql, json_pack("[s]", name), row, err)) {
        return false;
    }
    return *row != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND,
                                   "there is no secret %s: `cc-sandbox secret ls` lists them, and "
                                   "`cc-sandbox secret set` adds one",
                                   name);
}

bool cc_secrets_describe(const cc_state *state, const char *name, json_t **description,
                         cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return get_named(state, "SELECT " DESCRIBED " FROM secrets WHERE name = $1", name, &row, err) &&
           cc_json_pack(description, err, "o", describe(row));
}

bool cc_secrets_list(const cc_state *state, json_t **descriptions, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_database_run(state->database, "SELECT " DESCRIBED " FROM secrets ORDER BY name",
                         json_array(), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (json_array_set_new(rows, i, describe(json_array_get(rows, i))) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    *descriptions = CC_MOVE(rows);
    return true;
}

bool cc_secrets_remove(const cc_state *state, const char *name, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    /* The checkpoint drops the old ciphertext from the write-ahead log too. */
    return get_named(state, "DELETE FROM secrets WHERE name = $1 RETURNING name", name, &row,
                     err) &&
           cc_database_run(state->database, "PRAGMA wal_checkpoint(TRUNCATE)", json_array(), NULL,
                           err);
}

bool cc_secrets_export(const cc_state *state, const char *name, json_t *environment, bool *released,
                       cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!get_named(state, "SELECT mode, hosts, sealed FROM secrets WHERE name = $1", name, &row,
                   err)) {
        return false;
    }
    const char *mode = cc_json_text(row, "mode");
    *released = strcmp(mode, "release") == 0;
    if (!*released) {
        return json_object_set_new(environment, name, json_sprintf("cc-placeholder-%s", name)) ==
                   0 ||
               CC_FAIL_MEMORY(err);
    }
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_secret) *value = NULL;
    if (!format_purpose(name, mode, cc_json_text(row, "hosts"), &purpose, err) ||
        !cc_vault_unseal(state->vault, cc_buffer_text(&purpose), cc_json_text(row, "sealed"),
                         &value, err)) {
        return CC_FAIL_CONTEXT(err, "cannot open the secret %s", name);
    }
    cc_bytes text = cc_secret_bytes(value);
    return json_object_set_new(environment, name,
                               json_stringn((const char *)text.data, text.len)) == 0 ||
           CC_FAIL_MEMORY(err);
}
