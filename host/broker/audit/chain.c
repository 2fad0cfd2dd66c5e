#include "host/broker/audit/chain.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"

#define BATCH 500

/* The members of a record that are also columns, in the table's order. */
static const char *const columns[] = {"time_ms", "ends", "tenant_id",       "user_id", "thread_id",
                                      "sandbox", "tool", "policy_decision", "host"};

static bool advance(cc_chain_link *link, const char *record, cc_error *err) {
    link->event_id++;
    return cc_hash_chain_advance(link->hash, record, err);
}

static json_t *column_of(const json_t *record, const char *name) {
    json_t *value = json_object_get(record, name);
    return value == NULL ? json_null() : value;
}

static json_t *secret_entry(const json_t *record, size_t i) {
    return json_pack("[O O O O]", column_of(record, "tenant_id"),
                     json_array_get(json_object_get(record, "secrets"), i),
                     column_of(record, "time_ms"), column_of(record, "event_id"));
}

bool cc_chain_head(cc_database *database, cc_chain_link *out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(database,
                         "SELECT event_id, hash FROM audit ORDER BY event_id DESC LIMIT 1",
                         json_array(), &row, err)) {
        return false;
    }
    out->event_id = cc_json_integer(row, "event_id");
    (void)snprintf(out->hash, sizeof out->hash, "%s", cc_json_text(row, "hash"));
    return true;
}

static bool insert(cc_database *database, const json_t *record, const char *text,
                   const cc_chain_link *link, cc_error *err) {
    CC_AUTO(json_t) *values = json_pack("[I s s]", (json_int_t)link->event_id, text, link->hash);
    for (size_t i = 0; i < CC_COUNT(columns); i++) {
        if (json_array_append(values, column_of(record, columns[i])) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    bool stored = cc_database_run(
        database, "INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        CC_MOVE(values), NULL, err);
    for (size_t i = 0; stored && i < json_array_size(json_object_get(record, "secrets")); i++) {
        stored = cc_database_run(
            database,
            "INSERT INTO audit_secrets VALUES ($1, lower($2), $3, $4) ON CONFLICT DO NOTHING",
            secret_entry(record, i), NULL, err);
    }
    return stored;
}

bool cc_chain_append(cc_database *database, json_t *record, cc_error *err) {
    cc_chain_link link;
    if (!cc_chain_head(database, &link, err)) {
        return false;
    }
    if (json_object_update_new(record, json_pack("{s:i, s:I, s:I}", "version", CC_AUDIT_VERSION,
                                                 "event_id", (json_int_t)link.event_id + 1,
                                                 "time_ms", (json_int_t)cc_unix_ms())) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    CC_AUTO(cc_buffer) text = {0};
    return cc_json_dump(record, JSON_COMPACT, &text, err) &&
           advance(&link, cc_buffer_text(&text), err) &&
           insert(database, record, cc_buffer_text(&text), &link, err);
}

static bool fail_event(int64_t event_id, const char *how, cc_error *err) {
    return CC_FAIL(err, CC_ERR_UNTRUSTED, "event %" PRId64 " of the audit log %s", event_id, how);
}

/* An event whose index entries were changed would be missed by searches. */
static bool check_indexed(cc_database *database, const json_t *row, int64_t id, cc_error *err) {
    CC_AUTO(json_t) *record = NULL;
    if (!cc_json_parse(cc_bytes_of_text(cc_json_text(row, "record")), "it", &record, err) ||
        cc_json_integer(record, "event_id") != id) {
        return fail_event(id, "was changed", err);
    }
    for (size_t i = 0; i < CC_COUNT(columns); i++) {
        if (!json_equal(column_of(record, columns[i]), column_of(row, columns[i]))) {
            return fail_event(id, "has a column that differs from its record", err);
        }
    }
    for (size_t i = 0; i < json_array_size(json_object_get(record, "secrets")); i++) {
        CC_AUTO(json_t) *entry = NULL;
        if (!cc_database_get(database,
                             "SELECT event_id FROM audit_secrets WHERE tenant_id = $1 AND "
                             "secret = lower($2) AND time_ms = $3 AND event_id = $4",
                             secret_entry(record, i), &entry, err)) {
            return false;
        }
        if (entry == NULL) {
            return fail_event(id, "was taken out of the index of secrets", err);
        }
    }
    return true;
}

static bool check_next(cc_database *database, cc_chain_link *link, const json_t *row,
                       cc_error *err) {
    if (cc_json_integer(row, "event_id") != link->event_id + 1) {
        return fail_event(link->event_id + 1, "is missing", err);
    }
    return advance(link, cc_json_text(row, "record"), err) &&
           (strcmp(link->hash, cc_json_text(row, "hash")) == 0 ||
            fail_event(link->event_id, "was changed", err)) &&
           check_indexed(database, row, link->event_id, err);
}

bool cc_chain_walk(cc_database *database, cc_chain_link *link, int64_t last, cc_error *err) {
    while (link->event_id < last) {
        CC_AUTO(json_t) *rows = NULL;
        if (!cc_database_run(
                database,
                "SELECT * FROM audit WHERE event_id > $1 AND event_id <= $2 "
                "ORDER BY event_id LIMIT $3",
                json_pack("[I I i]", (json_int_t)link->event_id, (json_int_t)last, BATCH), &rows,
                err)) {
            return false;
        }
        if (json_array_size(rows) == 0) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED,
                           "events %" PRId64 " to %" PRId64 " were cut from the audit log",
                           link->event_id + 1, last);
        }
        for (size_t i = 0; i < json_array_size(rows); i++) {
            if (!check_next(database, link, json_array_get(rows, i), err)) {
                return false;
            }
        }
    }
    return true;
}
