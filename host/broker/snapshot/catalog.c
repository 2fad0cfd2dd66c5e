#include "host/broker/snapshot/catalog.h"

#include "common/json_match.h"
#include "host/broker/access/quota.h"

#define NOT_FOUND "The snapshot was not found"
#define RETIRE                                                                                     \
    "UPDATE snapshots SET state = 'retired', listed = 0, name = NULL,"                             \
    "  retired_after = (SELECT MAX(serial) FROM snapshots) "

void cc_snapshot_drop(cc_snapshot *snapshot) {
    json_decref(snapshot->row);
    *snapshot = (cc_snapshot){0};
}

void cc_snapshot_hold_drop(cc_snapshot_hold *hold) {
    cc_snapshot_drop(&hold->snapshot);
}

static bool read_object(const char *writer, const char *name, int64_t size, cc_object *out,
                        cc_error *err) {
    out->size = (uint32_t)size;
    return cc_snapshot_id_parse(cc_bytes_of_text(writer), &out->writer, err) &&
           cc_hex_decode_exact(name, "an object's name", sizeof out->name, out->name.bytes, err);
}

bool cc_snapshot_of_row(json_t *row, cc_snapshot *out, cc_error *err) {
    if (row == NULL) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, NOT_FOUND);
    }
    cc_snapshot snapshot = {
        .id = cc_json_text(row, "id"),
        .lineage = cc_json_text(row, "lineage"),
        .tenant = cc_json_text(row, "tenant"),
        .user = cc_json_text(row, "user_name"),
        .sandbox = cc_json_text(row, "sandbox"),
        .image_id = cc_json_text(row, "image_id"),
        .name = json_string_value(json_object_get(row, "name")),
        .simulated = cc_json_integer(row, "simulated") != 0,
        .memory = cc_json_integer(row, "memory") != 0,
        .listed = cc_json_integer(row, "listed") != 0,
        .serial = cc_json_integer(row, "serial"),
        .created_at = cc_json_integer(row, "created_at"),
        .sent = cc_json_integer(row, "sent_bytes"),
        .stored = cc_json_integer(row, "stored_bytes"),
    };
    if (!read_object(snapshot.id, cc_json_text(row, "root"), cc_json_integer(row, "root_size"),
                     &snapshot.root, err)) {
        return false;
    }
    snapshot.row = json_incref(row);
    *out = snapshot;
    return true;
}

static bool run(const cc_state *state, const char *sql, json_t *parameters, cc_error *err) {
    return cc_database_run(state->database, sql, parameters, NULL, err);
}

/* Retires what nobody wants, and says whether that cost a lineage its key. */
static bool retire_unused(const cc_state *state, bool *destroyed, cc_error *err) {
    CC_AUTO(json_t) *keys = NULL;
    bool ok = run(state,
                  RETIRE "WHERE state = 'whole' AND listed = 0 AND NOT EXISTS"
                         "  (SELECT 1 FROM snapshot_holds WHERE snapshot = snapshots.id)",
                  json_array(), err) &&
              cc_database_run(state->database,
                              "DELETE FROM lineages WHERE"
                              "  id IN (SELECT lineage FROM snapshots WHERE state = 'retired')"
                              "  AND NOT EXISTS (SELECT 1 FROM snapshots"
                              "    WHERE lineage = lineages.id AND state <> 'retired')"
                              "  RETURNING id",
                              json_array(), &keys, err);
    *destroyed = json_array_size(keys) > 0;
    return ok;
}

/* Ends a transaction that may have let go of snapshots. */
static bool settle(const cc_state *state, cc_transaction *transaction, cc_error *err) {
    bool destroyed = false;
    return retire_unused(state, &destroyed, err) && cc_transaction_commit(transaction, err) &&
           (!destroyed || cc_database_scrub(state->database, err));
}

static bool begin(const cc_state *state, cc_transaction *transaction, cc_error *err) {
    return cc_transaction_begin(transaction, state->database, CC_COMMIT_DURABLE, err);
}

bool cc_catalog_recover(const cc_state *state, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return begin(state, &transaction, err) &&
           run(state, RETIRE "WHERE state = 'saving'", json_array(), err) &&
           run(state,
               "DELETE FROM snapshot_holds"
               "  WHERE holder NOT IN (SELECT id FROM sandboxes WHERE state <> 'ended')",
               json_array(), err) &&
           settle(state, &transaction, err);
}

/* A holder with a colon keeps a snapshot for a fork or a rollback of the sandbox that it is of. */
bool cc_catalog_take_over(const cc_state *state, const char *sandbox, cc_error *err) {
    return run(state, RETIRE "WHERE state = 'saving' AND sandbox = $1", json_pack("[s]", sandbox),
               err) &&
           run(state,
               "DELETE FROM snapshot_holds WHERE holder LIKE '%:%'"
               "  AND snapshot IN (SELECT id FROM snapshots WHERE sandbox = $1)",
               json_pack("[s]", sandbox), err);
}

bool cc_catalog_tidy(const cc_state *state, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return begin(state, &transaction, err) &&
           run(state,
               RETIRE "WHERE state = 'saving' AND NOT EXISTS (SELECT 1 FROM sandboxes s"
                      "  WHERE s.id = snapshots.sandbox AND s.state IN ('running', 'ending'))",
               json_array(), err) &&
           run(state,
               "DELETE FROM snapshot_holds WHERE NOT EXISTS (SELECT 1 FROM sandboxes s"
               "  WHERE s.state <> 'ended' AND s.id = CASE WHEN holder LIKE '%:%'"
               "    THEN (SELECT sandbox FROM snapshots WHERE id = snapshot) ELSE holder END)",
               json_array(), err) &&
           settle(state, &transaction, err);
}

static bool key_purpose(const char *lineage, cc_buffer *out, cc_error *err) {
    return cc_buffer_printf(out, err, "lineage %s", lineage);
}

static bool make_key(const cc_state *state, const char *lineage, cc_error *err) {
    CC_AUTO(cc_secret) *key = NULL;
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_buffer) sealed = {0};
    return cc_secret_new(CC_LINEAGE_KEY_SIZE, &key, err) &&
           cc_random(cc_secret_data(key), CC_LINEAGE_KEY_SIZE, err) &&
           key_purpose(lineage, &purpose, err) &&
           cc_vault_seal(state->vault, cc_buffer_text(&purpose), cc_secret_bytes(key), &sealed,
                         err) &&
           run(state, "INSERT INTO lineages VALUES ($1, $2) ON CONFLICT (id) DO NOTHING",
               json_pack("[s, s]", lineage, cc_buffer_text(&sealed)), err);
}

bool cc_catalog_seal(const cc_state *state, const char *lineage, cc_seal **out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(cc_buffer) purpose = {0};
    CC_AUTO(cc_secret) *key = NULL;
    return cc_database_get(state->database, "SELECT sealed FROM lineages WHERE id = $1",
                           json_pack("[s]", lineage), &row, err) &&
           (row != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, NOT_FOUND)) &&
           key_purpose(lineage, &purpose, err) &&
           (cc_vault_unseal(state->vault, cc_buffer_text(&purpose), cc_json_text(row, "sealed"),
                            &key, err) ||
            CC_FAIL_CONTEXT(err, "the key of the lineage %s", lineage)) &&
           cc_seal_new(cc_secret_bytes(key), out, err);
}

/* Checks the tenant's quota of bytes, and says how many are left. A shared object counts once. */
static bool check_room(const cc_state *state, const char *tenant, uint64_t *room, cc_error *err) {
    uint64_t limit_mib = 0;
    CC_AUTO(json_t) *row = NULL;
    *room = UINT64_MAX;
    if (!cc_quota_get(state->database, tenant, CC_QUOTA_SNAPSHOT_MIB, &limit_mib, err)) {
        return false;
    }
    if (limit_mib > UINT64_MAX >> 20) {
        return true;
    }
    if (!cc_database_get(state->database,
                         "SELECT SUM(size) AS total FROM (SELECT DISTINCT o.writer, o.name, o.size"
                         "  FROM snapshots s JOIN snapshot_objects o ON o.snapshot = s.id"
                         "  WHERE s.tenant = $1 AND s.state = 'whole') AS objects",
                         json_pack("[s]", tenant), &row, err)) {
        return false;
    }
    uint64_t used = (uint64_t)cc_json_integer(row, "total");
    *room = (limit_mib << 20) - used;
    return cc_quota_check(state->database, tenant, CC_QUOTA_SNAPSHOT_MIB,
                          (used + (1 << 20) - 1) >> 20, err);
}

/* The sandbox's own earlier pause does not count: this save will replace it. */
static bool check_count(const cc_state *state, const cc_snapshot *draft, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(state->database,
                           "SELECT COUNT(*) AS total FROM snapshots WHERE tenant = $1"
                           "  AND state <> 'retired' AND (listed = 1 OR sandbox <> $2)",
                           json_pack("[s, s]", draft->tenant, draft->sandbox), &row, err) &&
           cc_quota_check(state->database, draft->tenant, CC_QUOTA_SNAPSHOTS,
                          (uint64_t)cc_json_integer(row, "total") + 1, err);
}

bool cc_catalog_begin(const cc_state *state, const cc_snapshot *draft, uint64_t *room,
                      cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return begin(state, &transaction, err) && check_count(state, draft, err) &&
           check_room(state, draft->tenant, room, err) && make_key(state, draft->lineage, err) &&
           run(state,
               "INSERT INTO snapshots (id, serial, state, lineage, tenant, user_name, sandbox,"
               "  image_id, simulated, memory, listed, created_at)"
               "  VALUES ($1, (SELECT COALESCE(MAX(serial), 0) + 1 FROM snapshots), 'saving',"
               "  $2, $3, $4, $5, $6, $7, $8, $9, $10)",
               json_pack("[s, s, s, s, s, s, b, b, b, I]", draft->id, draft->lineage, draft->tenant,
                         draft->user, draft->sandbox, draft->image_id, draft->simulated,
                         draft->memory, draft->listed, (json_int_t)time(NULL)),
               err) &&
           cc_transaction_commit(&transaction, err);
}

static bool add_object(const cc_state *state, const char *id, const cc_object *object,
                       cc_error *err) {
    return run(state, "INSERT INTO snapshot_objects VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
               json_pack("[s, s, o, I]", id, object->writer.text,
                         cc_json_hex(CC_BYTES_OF(object->name)), (json_int_t)object->size),
               err);
}

static bool put_hold(const cc_state *state, const char *holder, const char *id,
                     const char *standing, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(state->database,
                           "INSERT INTO snapshot_holds (holder, snapshot, standing)"
                           "  SELECT $1, id, $3 FROM snapshots WHERE id = $2 AND state = 'whole'"
                           "  ON CONFLICT (holder) DO UPDATE"
                           "  SET snapshot = $2, standing = $3, cause = '' RETURNING holder",
                           json_pack("[s, s, s]", holder, id, standing), &row, err) &&
           (row != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, NOT_FOUND));
}

bool cc_catalog_commit(const cc_state *state, const cc_snapshot *draft,
                       const cc_sealed_snapshot *sealed, const char *standing, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    bool ok = begin(state, &transaction, err) && add_object(state, draft->id, &sealed->root, err);
    for (size_t i = 0; ok && i < sealed->manifest.extent_count; i++) {
        ok = add_object(state, draft->id, &sealed->manifest.extents[i].chunk, err);
    }
    bool destroyed = false; /* Never: this snapshot keeps the key. */
    uint64_t room = 0;
    return ok &&
           run(state,
               "UPDATE snapshots SET name = NULL WHERE tenant = $1 AND user_name = $2"
               "  AND name = $3",
               json_pack("[s, s, s?]", draft->tenant, draft->user, draft->name), err) &&
           run(state,
               "UPDATE snapshots SET state = 'whole', name = $2, root = $3, root_size = $4,"
               "  sent_bytes = $5, stored_bytes = $6 WHERE id = $1 AND state = 'saving'",
               json_pack("[s, s?, o, I, I, I]", draft->id, draft->name,
                         cc_json_hex(CC_BYTES_OF(sealed->root.name)), (json_int_t)sealed->root.size,
                         (json_int_t)sealed->sent, (json_int_t)sealed->stored),
               err) &&
           put_hold(state, draft->sandbox, draft->id, standing, err) &&
           retire_unused(state, &destroyed, err) && check_room(state, draft->tenant, &room, err) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_catalog_abandon(const cc_state *state, const char *id, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return begin(state, &transaction, err) &&
           run(state, RETIRE "WHERE id = $1 AND state = 'saving'", json_pack("[s]", id), err) &&
           settle(state, &transaction, err);
}

bool cc_catalog_find_chunk(const cc_state *state, cc_object *chunk, bool *found, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(state->database,
                         "SELECT o.* FROM snapshot_objects o JOIN snapshots s ON s.id = o.snapshot"
                         "  WHERE o.name = $1 AND s.state = 'whole' ORDER BY s.serial DESC LIMIT 1",
                         json_pack("[o]", cc_json_hex(CC_BYTES_OF(chunk->name))), &row, err)) {
        return false;
    }
    *found = row != NULL;
    return row == NULL || read_object(cc_json_text(row, "writer"), cc_json_text(row, "name"),
                                      cc_json_integer(row, "size"), chunk, err);
}

bool cc_catalog_get(const cc_state *state, const char *id, cc_snapshot *out, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(state->database,
                           "SELECT * FROM snapshots WHERE id = $1 AND state = 'whole'",
                           json_pack("[s]", id), &row, err) &&
           cc_snapshot_of_row(row, out, err);
}

/* E2B's SDKs may add the default tag to a name or an id. */
static json_t *untagged(const char *reference) {
    if (reference == NULL) {
        return json_null();
    }
    const char *tag = strrchr(reference, ':');
    return tag != NULL && strcmp(tag, ":default") == 0
               ? json_stringn(reference, (size_t)(tag - reference))
               : json_string(reference);
}

bool cc_catalog_list(const cc_state *state, const cc_caller *caller,
                     const cc_snapshot_filter *filter, json_t **rows, cc_error *err) {
    bool anybody_s = cc_caller_may_use(caller, caller->tenant, "");
    return cc_database_run(
        state->database,
        "SELECT * FROM snapshots WHERE state = 'whole' AND listed = 1 AND tenant = $1"
        "  AND (user_name = $2 OR $3 = 1) AND ($4 IS NULL OR sandbox = $4)"
        "  AND ($5 IS NULL OR id = $5 OR (name = $5 AND user_name = $2))"
        "  AND serial < $6 ORDER BY serial DESC LIMIT $7",
        json_pack("[s, s, b, s?, o, I, I]", caller->tenant, caller->user, anybody_s,
                  filter->sandbox, untagged(filter->reference), (json_int_t)filter->before,
                  (json_int_t)filter->limit),
        rows, err);
}

bool cc_catalog_find(const cc_state *state, const cc_caller *caller, const char *reference,
                     cc_snapshot *out, cc_error *err) {
    const cc_snapshot_filter filter = {.reference = reference, .before = INT64_MAX, .limit = 1};
    CC_AUTO(json_t) *rows = NULL;
    return cc_catalog_list(state, caller, &filter, &rows, err) &&
           cc_snapshot_of_row(json_array_get(rows, 0), out, err);
}

bool cc_catalog_held(const cc_state *state, const char *holder, cc_snapshot_hold *out,
                     cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(state->database,
                         "SELECT s.*, h.standing, h.cause, (SELECT COUNT(*) FROM sandboxes"
                         "  WHERE id = $1 AND state = 'running') AS running FROM snapshot_holds h"
                         "  JOIN snapshots s ON s.id = h.snapshot WHERE h.holder = $1",
                         json_pack("[s]", holder), &row, err)) {
        return false;
    }
    /* On a full disk, a pause can fail and be unable to take its standing back. */
    out->exact = cc_json_is(json_object_get(row, "standing"), CC_STANDING_EXACT) &&
                 cc_json_integer(row, "running") == 0;
    out->ahead = cc_json_is(json_object_get(row, "standing"), CC_STANDING_AHEAD);
    out->cause = cc_json_text(row, "cause");
    return row == NULL || cc_snapshot_of_row(row, &out->snapshot, err);
}

bool cc_catalog_hold(const cc_state *state, const char *holder, const char *id, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return begin(state, &transaction, err) && put_hold(state, holder, id, CC_STANDING_EXACT, err) &&
           settle(state, &transaction, err);
}

bool cc_catalog_set_standing(const cc_state *state, const char *holder, const char *standing,
                             const char *cause, cc_error *err) {
    return run(state, "UPDATE snapshot_holds SET standing = $2, cause = $3 WHERE holder = $1",
               json_pack("[s, s, s]", holder, standing, cause), err);
}

bool cc_catalog_release(const cc_state *state, const char *holder, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return begin(state, &transaction, err) &&
           run(state, "DELETE FROM snapshot_holds WHERE holder = $1", json_pack("[s]", holder),
               err) &&
           settle(state, &transaction, err);
}

bool cc_catalog_unlist(const cc_state *state, const char *id, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return begin(state, &transaction, err) &&
           run(state, "UPDATE snapshots SET listed = 0, name = NULL WHERE id = $1",
               json_pack("[s]", id), err) &&
           run(state, "DELETE FROM snapshot_holds WHERE snapshot = $1 AND standing = $2",
               json_pack("[s, s]", id, CC_STANDING_AHEAD), err) &&
           settle(state, &transaction, err);
}
