#include "host/broker/snapshot/collect.h"

bool cc_collect_next(cc_database *database, cc_snapshot_id *id, bool *found, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(database,
                         "SELECT id FROM snapshots old WHERE state = 'retired' AND NOT EXISTS"
                         "  (SELECT 1 FROM snapshots WHERE lineage = old.lineage"
                         "    AND state = 'saving' AND serial <= old.retired_after)"
                         "  AND id > $1 ORDER BY id LIMIT 1",
                         json_pack("[s]", id->text), &row, err)) {
        return false;
    }
    *found = row != NULL;
    return row == NULL || cc_snapshot_id_parse(cc_bytes_of_text(cc_json_text(row, "id")), id, err);
}

/* Removes, one by one, the writer's objects that only `id` needs. */
static bool remove_unshared(cc_database *database, cc_store *store, const cc_snapshot_id *id,
                            const cc_snapshot_id *writer, cc_error *err) {
    char after[CC_OBJECT_NAME_TEXT_SIZE] = "";
    for (size_t count = 1; count > 0;) {
        CC_AUTO(json_t) *rows = NULL;
        if (!cc_database_run(database,
                             "SELECT name FROM snapshot_objects own"
                             "  WHERE snapshot = $1 AND writer = $2 AND name > $3 AND NOT EXISTS"
                             "  (SELECT 1 FROM snapshot_objects"
                             "    WHERE name = own.name AND writer = $2 AND snapshot <> $1)"
                             "  ORDER BY name LIMIT 256",
                             json_pack("[s, s, s]", id->text, writer->text, after), &rows, err)) {
            return false;
        }
        count = json_array_size(rows);
        for (size_t i = 0; i < count; i++) {
            cc_object object = {.writer = *writer};
            if (!cc_hex_decode_exact(cc_json_text(json_array_get(rows, i), "name"), "name",
                                     sizeof object.name, object.name.bytes, err) ||
                !store->remove(store, &object, err)) {
                return false;
            }
            (void)cc_hex_encode(CC_BYTES_OF(object.name), after);
        }
    }
    return true;
}

static bool collect_writer(cc_database *database, cc_store *store, const cc_snapshot_id *id,
                           const char *writer_text, cc_error *err) {
    cc_snapshot_id writer;
    CC_AUTO(json_t) *sharer = NULL;
    return cc_snapshot_id_parse(cc_bytes_of_text(writer_text), &writer, err) &&
           cc_database_get(database,
                           "SELECT snapshot FROM snapshot_objects"
                           "  WHERE writer = $1 AND snapshot <> $2 LIMIT 1",
                           json_pack("[s, s]", writer.text, id->text), &sharer, err) &&
           (sharer == NULL ? store->remove_all(store, &writer, err)
                           : remove_unshared(database, store, id, &writer, err));
}

bool cc_collect(cc_database *database, cc_store *store, const cc_snapshot_id *id, cc_error *err) {
    /* A save that failed has no rows, but may have left objects. */
    CC_AUTO(json_t) *writers = NULL;
    bool ok = cc_database_run(
        database, "SELECT writer FROM snapshot_objects WHERE snapshot = $1 UNION SELECT $1",
        json_pack("[s]", id->text), &writers, err);
    for (size_t i = 0; ok && i < json_array_size(writers); i++) {
        ok = collect_writer(database, store, id, cc_json_text(json_array_get(writers, i), "writer"),
                            err);
    }
    CC_AUTO(cc_transaction) transaction = {0};
    return ok && cc_transaction_begin(&transaction, database, CC_COMMIT_LAZY, err) &&
           cc_database_run(database, "DELETE FROM snapshot_objects WHERE snapshot = $1",
                           json_pack("[s]", id->text), NULL, err) &&
           cc_database_run(database, "DELETE FROM snapshots WHERE id = $1",
                           json_pack("[s]", id->text), NULL, err) &&
           cc_transaction_commit(&transaction, err);
}
