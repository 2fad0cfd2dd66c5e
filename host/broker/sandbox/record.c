#include "host/broker/sandbox/record.h"

#include <stdio.h>

#include "common/text.h"

#define SEALED_VERSION 1
#define SEALED_FORMAT "{s:i, s:O, s:s, s:s, s:s, s:s, s:s, s:s, s:s}"
#define PURPOSE_SIZE 64
#define ENDED_KEPT_MS ((int64_t)24 * 3600 * 1000)
#define LIVE " AND state IN ('starting', 'running', 'paused') RETURNING id"

static char *purpose_of(const char *id, char out[PURPOSE_SIZE]) {
    (void)snprintf(out, PURPOSE_SIZE, "sandbox %s", id);
    return out;
}

/* The owner and image are sealed too, so that a changed row cannot hand the sandbox to another. */
static bool seal(const cc_sandbox *sandbox, cc_buffer *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    CC_AUTO(cc_buffer) text = {0};
    char purpose[PURPOSE_SIZE];
    return cc_json_pack(&json, err, SEALED_FORMAT, "version", SEALED_VERSION, "request",
                        sandbox->body, "tenant", sandbox->tenant, "user", sandbox->user, "image_id",
                        sandbox->image_id, "envd_token", sandbox->envd_token, "traffic_token",
                        sandbox->traffic_token, "idempotency_key", sandbox->idempotency.key,
                        "idempotency_request", sandbox->idempotency.request) &&
           cc_json_dump(json, JSON_COMPACT, &text, err) &&
           cc_vault_seal(sandbox->broker->state.vault, purpose_of(sandbox->id, purpose),
                         cc_buffer_bytes(&text), out, err);
}

static bool unseal(const cc_broker *broker, const json_t *row, json_t **out, cc_error *err) {
    CC_AUTO(cc_secret) *text = NULL;
    char purpose[PURPOSE_SIZE];
    return cc_vault_unseal(broker->state.vault, purpose_of(cc_json_text(row, "id"), purpose),
                           cc_json_text(row, "sealed"), &text, err) &&
           cc_json_parse(cc_secret_bytes(text), "the record", out, err) &&
           (cc_json_integer(*out, "version") == SEALED_VERSION ||
            CC_FAIL(err, CC_ERR_MALFORMED, "the record is of another version"));
}

/* For what a power cut may undo: the next broker would only clear it away. */
static bool run_lazily(const cc_broker *broker, const char *sql, json_t *parameters,
                       cc_error *err) {
    CC_AUTO(json_t) *owned = parameters;
    CC_AUTO(cc_transaction) transaction = {0};
    return cc_transaction_begin(&transaction, broker->state.database, CC_COMMIT_LAZY, err) &&
           cc_database_run(broker->state.database, sql, CC_MOVE(owned), NULL, err) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_record_insert(const cc_sandbox *sandbox, cc_error *err) {
    CC_AUTO(cc_buffer) sealed = {0};
    return seal(sandbox, &sealed, err) &&
           run_lazily(sandbox->broker,
                      "INSERT INTO sandboxes (id, tenant, creator, lineage, state, image_id,"
                      " sealed, created_ms, running_ms, end_ms)"
                      " VALUES ($1, $2, $3, $4, 'starting', $5, $6, $7, 0, 0)",
                      json_pack("[ssssssI]", sandbox->id, sandbox->tenant, sandbox->user,
                                sandbox->lineage, sandbox->image_id, cc_buffer_text(&sealed),
                                (json_int_t)sandbox->created_ms),
                      err);
}

static bool update(const cc_sandbox *sandbox, const char *sql, json_t *parameters, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(sandbox->broker->state.database, sql, parameters, &row, err) &&
           (row != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, CC_NOT_FOUND_TEXT));
}

bool cc_record_running(const cc_sandbox *sandbox, const cc_guest *guest, int64_t running_ms,
                       int64_t end_ms, json_t *notes, cc_error *err) {
    CC_AUTO(json_t) *record = NULL;
    CC_AUTO(cc_buffer) record_text = {0};
    CC_AUTO(cc_buffer) notes_text = {0};
    return cc_guest_record(guest, &record, err) &&
           cc_json_dump(record, JSON_COMPACT, &record_text, err) &&
           cc_json_dump(notes, JSON_COMPACT, &notes_text, err) &&
           update(sandbox,
                  "UPDATE sandboxes SET state = 'running', guest = $1, notes = $2,"
                  " running_ms = $3, end_ms = $4 WHERE id = $5" LIVE,
                  json_pack("[ssIIs]", cc_buffer_text(&record_text), cc_buffer_text(&notes_text),
                            (json_int_t)running_ms, (json_int_t)end_ms, sandbox->id),
                  err);
}

bool cc_record_paused(const cc_sandbox *sandbox, cc_error *err) {
    return update(sandbox, "UPDATE sandboxes SET state = 'paused', guest = NULL WHERE id = $1" LIVE,
                  json_pack("[s]", sandbox->id), err);
}

bool cc_record_timeout(const cc_sandbox *sandbox, int64_t end_ms, cc_error *err) {
    return update(sandbox, "UPDATE sandboxes SET end_ms = $1 WHERE id = $2" LIVE,
                  json_pack("[Is]", (json_int_t)end_ms, sandbox->id), err);
}

bool cc_record_ending(const cc_sandbox *sandbox, const char *cause, cc_error *err) {
    return cc_database_run(sandbox->broker->state.database,
                           "UPDATE sandboxes SET state = 'ending', guest = NULL, cause = $1"
                           " WHERE id = $2",
                           json_pack("[ss]", cause, sandbox->id), NULL, err);
}

bool cc_record_ended(const cc_sandbox *sandbox, cc_error *err) {
    json_int_t now = cc_unix_ms();
    return run_lazily(sandbox->broker,
                      "UPDATE sandboxes SET state = 'ended', image_id = NULL, sealed = NULL,"
                      " notes = NULL, end_ms = $1 WHERE id = $2",
                      json_pack("[Is]", now, sandbox->id), err) &&
           run_lazily(sandbox->broker,
                      "DELETE FROM sandboxes WHERE state = 'ended' AND end_ms < $1",
                      json_pack("[I]", now - ENDED_KEPT_MS), err);
}

bool cc_record_find_ended(const cc_broker *broker, const char *id, json_t **row, cc_error *err) {
    return cc_database_get(broker->state.database,
                           "SELECT tenant, creator, cause FROM sandboxes"
                           " WHERE id = $1 AND cause IS NOT NULL",
                           json_pack("[s]", id), row, err);
}

bool cc_record_list(const cc_broker *broker, json_t **rows, cc_error *err) {
    return cc_database_run(broker->state.database, "SELECT * FROM sandboxes WHERE state <> 'ended'",
                           json_array(), rows, err);
}

bool cc_record_load(const cc_broker *broker, const json_t *row, cc_sandbox **out, cc_error *err) {
    CC_AUTO(json_t) *sealed = NULL;
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    if (!unseal(broker, row, &sealed, err) ||
        !cc_sandbox_new(broker, json_object_get(sealed, "request"), &sandbox, err)) {
        return false;
    }
    CC_TEXT_COPY(sandbox->id, cc_json_text(row, "id"));
    CC_TEXT_COPY(sandbox->lineage, cc_json_text(row, "lineage"));
    CC_TEXT_COPY(sandbox->tenant, cc_json_text(sealed, "tenant"));
    CC_TEXT_COPY(sandbox->user, cc_json_text(sealed, "user"));
    CC_TEXT_COPY(sandbox->image_id, cc_json_text(sealed, "image_id"));
    CC_TEXT_COPY(sandbox->envd_token, cc_json_text(sealed, "envd_token"));
    CC_TEXT_COPY(sandbox->traffic_token, cc_json_text(sealed, "traffic_token"));
    CC_TEXT_COPY(sandbox->idempotency.key, cc_json_text(sealed, "idempotency_key"));
    CC_TEXT_COPY(sandbox->idempotency.request, cc_json_text(sealed, "idempotency_request"));
    sandbox->created_ms = cc_json_integer(row, "created_ms");
    sandbox->running_ms = cc_json_integer(row, "running_ms");
    sandbox->end_ms = cc_json_integer(row, "end_ms");
    const char *notes = cc_json_text(row, "notes");
    if (notes[0] != '\0') {
        json_decref(CC_MOVE(sandbox->notes));
        if (!cc_json_parse(cc_bytes_of_text(notes), "the record's notes", &sandbox->notes, err)) {
            return false;
        }
    }
    *out = CC_MOVE(sandbox);
    return true;
}
