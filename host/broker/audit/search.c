#include "host/broker/audit/search.h"

#include <stdio.h>
#include <string.h>

#include "common/json_match.h"
#include "common/json_time.h"

#define BATCH 200

bool cc_audit_search_sql(const cc_audit_filter *filter, cc_buffer *sql, const char **key,
                         cc_error *err) {
    /* The most selective first. The other conditions are checked on each row. */
    const struct {
        const char *value;
        const char *condition;
    } indexes[] = {
        {filter->sandbox, "sandbox = $2"},
        {filter->thread, "thread_id = $2"},
        {filter->secret, "secret = lower($2)"},
        {filter->host, "host = $2"},
        {filter->denied ? "" : NULL, "policy_decision = 'deny'"},
        {filter->tool, "tool = $2"},
        {filter->user, "user_id = $2"},
        {"", "TRUE"},
    };
    size_t i = 0;
    while (indexes[i].value == NULL) {
        i++;
    }
    *key = indexes[i].value;
    bool by_secret = strncmp(indexes[i].condition, "secret", 6) == 0;
    return cc_buffer_printf(
        sql, err,
        "SELECT found.time_ms, found.event_id, event.record, ending.record AS ending FROM "
        "(SELECT time_ms, event_id FROM %s WHERE tenant_id = $1 AND %s AND time_ms >= $3 AND "
        "time_ms <= $4 AND (time_ms < $4 OR event_id < $5) "
        "ORDER BY time_ms DESC, event_id DESC LIMIT $6) AS found "
        "JOIN audit AS event ON event.event_id = found.event_id "
        "LEFT JOIN audit AS ending ON ending.ends = found.event_id "
        "ORDER BY found.time_ms DESC, found.event_id DESC",
        by_secret ? "audit_secrets" : "audit", indexes[i].condition);
}

static bool matches(const cc_audit_filter *filter, const json_t *record) {
    const char *const wanted[][2] = {
        {"tenant_id", filter->tenant},
        {"user_id", filter->user},
        {"thread_id", filter->thread},
        {"sandbox", filter->sandbox},
        {"tool", filter->tool},
        {"host", filter->host},
        {"policy_decision", filter->denied ? "deny" : NULL},
    };
    for (size_t i = 0; i < CC_COUNT(wanted); i++) {
        if (wanted[i][1] != NULL &&
            !cc_json_is(json_object_get(record, wanted[i][0]), wanted[i][1])) {
            return false;
        }
    }
    const json_t *secrets = json_object_get(record, "secrets");
    for (size_t i = 0; filter->secret != NULL && i < json_array_size(secrets); i++) {
        if (strcasecmp(json_string_value(json_array_get(secrets, i)) ?: "", filter->secret) == 0) {
            return true;
        }
    }
    return filter->secret == NULL;
}

/* Every event has every field, so that a reader need not ask which there are. */
static json_t *present(const json_t *record, const json_t *ending) {
    static const char *const fields[] = {"event_id",
                                         "tenant_id",
                                         "user_id",
                                         "thread_id",
                                         "sandbox",
                                         "image",
                                         "tee",
                                         "simulated",
                                         "release",
                                         "measurement",
                                         "tool",
                                         "detail",
                                         "method",
                                         "host",
                                         "port",
                                         "path",
                                         "secrets",
                                         "args_hash",
                                         "policy_decision",
                                         "reason",
                                         "approval_id",
                                         "approver",
                                         "side_effect_class",
                                         "outcome",
                                         "latency_ms",
                                         "note"};
    CC_AUTO(json_t) *event = json_pack(
        "{s:o, s:b}", "time", cc_json_time(cc_json_integer(record, "time_ms")), "redaction_applied",
        json_is_true(json_object_get(record, "redaction_applied")) ||
            json_is_true(json_object_get(ending, "redaction_applied")));
    for (size_t i = 0; i < CC_COUNT(fields); i++) {
        json_t *value = json_object_get(record, fields[i]);
        value = value == NULL ? json_object_get(ending, fields[i]) : value;
        if (json_object_set(event, fields[i], value == NULL ? json_null() : value) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(event);
}

static bool take_row(const cc_audit_filter *filter, const json_t *row, json_t *events,
                     cc_error *err) {
    CC_AUTO(json_t) *record = NULL;
    CC_AUTO(json_t) *ending = NULL;
    cc_bytes end = cc_bytes_of_text(cc_json_text(row, "ending"));
    if (!cc_json_parse(cc_bytes_of_text(cc_json_text(row, "record")), "an event", &record, err) ||
        (end.len > 0 && !cc_json_parse(end, "an event", &ending, err))) {
        return CC_FAIL(err, CC_ERR_SYSTEM,
                       "the audit log is damaged: run `cc-sandbox audit verify`");
    }
    return !matches(filter, record) ||
           json_array_append_new(events, present(record, ending)) == 0 || CC_FAIL_MEMORY(err);
}

bool cc_audit_search(cc_database *database, const cc_audit_filter *filter, cc_audit_cursor *cursor,
                     json_t **events, cc_error *err) {
    CC_AUTO(cc_buffer) sql = {0};
    CC_AUTO(json_t) *found = json_array();
    const char *key = NULL;
    cc_audit_cursor at = *cursor;
    if (!cc_audit_search_sql(filter, &sql, &key, err)) {
        return false;
    }
    for (size_t seen = 0;
         at.time_ms != 0 && json_array_size(found) < filter->limit && seen < CC_AUDIT_SCAN_MAX;
         seen += BATCH) {
        CC_AUTO(json_t) *rows = NULL;
        if (!cc_database_run(database, cc_buffer_text(&sql),
                             json_pack("[s s I I I i]", filter->tenant, key,
                                       (json_int_t)filter->since_ms, (json_int_t)at.time_ms,
                                       (json_int_t)at.event_id, BATCH),
                             &rows, err)) {
            return false;
        }
        size_t i = 0;
        for (; i < json_array_size(rows) && json_array_size(found) < filter->limit; i++) {
            const json_t *row = json_array_get(rows, i);
            at = (cc_audit_cursor){cc_json_integer(row, "time_ms"),
                                   cc_json_integer(row, "event_id")};
            if (!take_row(filter, row, found, err)) {
                return false;
            }
        }
        at = i == json_array_size(rows) && i < BATCH ? (cc_audit_cursor){0} : at;
    }
    *cursor = at;
    *events = CC_MOVE(found);
    return true;
}
