#include "host/broker/state/rotation.h"

#include <openssl/sha.h>
#include <string.h>

#include "common/file.h"
#include "common/text.h"

#define NEXT_FILE CC_MASTER_KEY_FILE ".next"
#define DIGEST_TEXT_SIZE CC_HEX_SIZE(SHA256_DIGEST_LENGTH)

static bool digest_file(const cc_buffer *file, char out[DIGEST_TEXT_SIZE], cc_error *err) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    return cc_digest(EVP_sha256(), cc_buffer_bytes(file), digest, err) &&
           cc_hex_encode(CC_BYTES_OF(digest), out) != NULL;
}

bool cc_rotation_settle(const char *home, cc_database *database, cc_error *err) {
    cc_path current;
    cc_path next;
    CC_AUTO(cc_buffer) file = {0};
    if (!cc_path_format(&current, err, "%s/" CC_MASTER_KEY_FILE, home) ||
        !cc_path_format(&next, err, "%s/" NEXT_FILE, home)) {
        return false;
    }
    if (!cc_file_read(next.text, CC_MASTER_KEY_FILE_MAX, &file, err)) {
        return err->code == CC_ERR_NOT_FOUND;
    }
    char digest[DIGEST_TEXT_SIZE];
    CC_AUTO(json_t) *noted = NULL;
    return digest_file(&file, digest, err) &&
           cc_database_get(database, "SELECT digest FROM master_key_files WHERE digest = $1",
                           json_pack("[s]", digest), &noted, err) &&
           (noted == NULL || (cc_file_replace(current.text, cc_buffer_bytes(&file), 0600, err) &&
                              cc_database_scrub(database, err))) &&
           (unlink(next.text) == 0 || CC_FAIL_ERRNO(err, "cannot remove %s", next.text));
}

static bool reseal_row(const cc_state *state, const cc_vault *next, const char *update,
                       const json_t *row, cc_rotation *counts, cc_error *err) {
    CC_AUTO(cc_buffer) sealed = {0};
    if (!cc_vault_reseal(state->vault, next, cc_json_text(row, "sealed"), &sealed, err)) {
        counts->damaged++;
        return err->code == CC_ERR_UNTRUSTED || err->code == CC_ERR_MALFORMED;
    }
    counts->resealed++;
    return cc_database_run(
        state->database, update,
        json_pack("[sI]", cc_buffer_text(&sealed), cc_json_integer(row, "place")), NULL, err);
}

static bool reseal_table(const cc_state *state, const cc_vault *next, const char *table,
                         cc_rotation *counts, cc_error *err) {
    CC_AUTO(cc_buffer) select = {0};
    CC_AUTO(cc_buffer) update = {0};
    if (!cc_buffer_printf(&select, err,
                          "SELECT rowid AS place, sealed FROM \"%s\" WHERE rowid > $1"
                          " AND sealed <> '' ORDER BY rowid LIMIT 1",
                          table) ||
        !cc_buffer_printf(&update, err, "UPDATE \"%s\" SET sealed = $1 WHERE rowid = $2", table)) {
        return false;
    }
    for (json_int_t place = INT64_MIN;;) {
        CC_AUTO(json_t) *row = NULL;
        if (!cc_database_get(state->database, cc_buffer_text(&select), json_pack("[I]", place),
                             &row, err) ||
            (row != NULL && !reseal_row(state, next, cc_buffer_text(&update), row, counts, err))) {
            return CC_FAIL_CONTEXT(err, "cannot reseal the table %s", table);
        }
        if (row == NULL) {
            return true;
        }
        place = cc_json_integer(row, "place");
    }
}

static bool reseal_all(const cc_state *state, const cc_vault *next, const char *digest,
                       cc_rotation *counts, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *tables = NULL;
    if (!cc_transaction_begin(&transaction, state->database, CC_COMMIT_DURABLE, err) ||
        !cc_database_run(state->database,
                         "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c"
                         " WHERE t.type = 'table' AND c.name = 'sealed'",
                         json_array(), &tables, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(tables); i++) {
        if (!reseal_table(state, next, cc_json_text(json_array_get(tables, i), "name"), counts,
                          err)) {
            return false;
        }
    }
    return cc_database_run(state->database, "DELETE FROM master_key_files", json_array(), NULL,
                           err) &&
           cc_database_run(state->database, "INSERT INTO master_key_files VALUES ($1)",
                           json_pack("[s]", digest), NULL, err) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_rotation_run(const char *home, const cc_state *state, const cc_key_protection *protection,
                     cc_rotation *out, cc_error *err) {
    cc_path path;
    CC_AUTO(cc_buffer) file = {0};
    CC_AUTO(cc_vault) *next = NULL;
    char digest[DIGEST_TEXT_SIZE];
    *out = (cc_rotation){0};
    return cc_path_format(&path, err, "%s/" NEXT_FILE, home) &&
           cc_master_key_new(protection, &file, &next, err) && digest_file(&file, digest, err) &&
           cc_file_replace(path.text, cc_buffer_bytes(&file), 0600, err) &&
           reseal_all(state, next, digest, out, err) &&
           cc_rotation_settle(home, state->database, err);
}
