/* The database as one file, through one connection. */
#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>

#include "common/file.h"
#include "host/broker/state/engine.h"

#define STATEMENTS_KEPT 256

typedef struct {
    cc_engine engine;
    sqlite3 *db;
    bool in_transaction;
    cc_commit commit;
    sqlite3_stmt *kept[STATEMENTS_KEPT];
    size_t oldest;
} sqlite_engine;

static bool fail_database(sqlite_engine *self, cc_error *err) {
    bool conflict = sqlite3_errcode(self->db) == SQLITE_CONSTRAINT;
    return CC_FAIL(err, conflict ? CC_ERR_CONFLICT : CC_ERR_SYSTEM, "state.db: %s",
                   sqlite3_errmsg(self->db));
}

static bool run_script(sqlite_engine *self, const char *sql, cc_error *err) {
    return sqlite3_exec(self->db, sql, NULL, NULL, NULL) == SQLITE_OK || fail_database(self, err);
}

static int bind_value(sqlite3_stmt *statement, int index, const json_t *value) {
    if (json_is_string(value)) {
        return sqlite3_bind_text(statement, index, json_string_value(value), -1, SQLITE_STATIC);
    }
    return json_is_null(value)      ? sqlite3_bind_null(statement, index)
           : json_is_boolean(value) ? sqlite3_bind_int(statement, index, json_is_true(value))
           : json_is_integer(value)
               ? sqlite3_bind_int64(statement, index, json_integer_value(value))
               : SQLITE_MISUSE;
}

/* SQLite numbers parameters in the order of their first use, whatever their names. */
static bool bind_all(sqlite3_stmt *statement, const json_t *parameters, cc_error *err) {
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const char *name = sqlite3_bind_parameter_name(statement, i);
        size_t number = name == NULL ? 0 : strtoul(name + 1, NULL, 10);
        if (bind_value(statement, i, json_array_get(parameters, number - 1)) != SQLITE_OK) {
            return CC_FAIL(err, CC_ERR_INTERNAL, "a query lacks its parameter %zu", number);
        }
    }
    return true;
}

static bool prepare(sqlite_engine *self, const char *sql, sqlite3_stmt **out, cc_error *err) {
    for (size_t i = 0; i < CC_COUNT(self->kept) && self->kept[i] != NULL; i++) {
        if (strcmp(sqlite3_sql(self->kept[i]), sql) == 0) {
            *out = self->kept[i];
            return true;
        }
    }
    if (sqlite3_prepare_v2(self->db, sql, -1, out, NULL) != SQLITE_OK) {
        return fail_database(self, err);
    }
    (void)sqlite3_finalize(self->kept[self->oldest]);
    self->kept[self->oldest] = *out;
    self->oldest = (self->oldest + 1) % CC_COUNT(self->kept);
    return true;
}

static json_t *read_row(sqlite3_stmt *statement) {
    CC_AUTO(json_t) *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        int type = sqlite3_column_type(statement, i);
        json_t *value = type == SQLITE_NULL ? json_null()
                        : type == SQLITE_INTEGER
                            ? json_integer(sqlite3_column_int64(statement, i))
                            : json_string((const char *)sqlite3_column_text(statement, i));
        if (json_object_set_new(row, sqlite3_column_name(statement, i), value) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(row);
}

static bool step_all(sqlite_engine *self, sqlite3_stmt *statement, json_t *rows, cc_error *err) {
    int status = 0;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        if (json_array_append_new(rows, read_row(statement)) != 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "state.db holds a row that cannot be read");
        }
    }
    return status == SQLITE_DONE || fail_database(self, err);
}

/* Not through the kept statements: this pragma acts when it is prepared. */
static bool set_commit(sqlite_engine *self, cc_commit commit, cc_error *err) {
    const char *sql =
        commit == CC_COMMIT_LAZY ? "PRAGMA synchronous = NORMAL" : "PRAGMA synchronous = FULL";
    if (self->commit != commit && !run_script(self, sql, err)) {
        return false;
    }
    self->commit = commit;
    return true;
}

static bool execute(sqlite_engine *self, const char *sql, const json_t *parameters, json_t *rows,
                    cc_error *err) {
    /* A full disk makes SQLite roll back by itself. What follows must not then commit alone. */
    if (self->in_transaction && sqlite3_get_autocommit(self->db) != 0) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "state.db: the transaction has failed");
    }
    sqlite3_stmt *statement = NULL;
    if (!prepare(self, sql, &statement, err)) {
        return false;
    }
    bool ran = bind_all(statement, parameters, err) && step_all(self, statement, rows, err);
    (void)sqlite3_reset(statement);
    (void)sqlite3_clear_bindings(statement);
    return ran;
}

static bool run(cc_engine *engine, const char *sql, const json_t *parameters, json_t *rows,
                cc_error *err) {
    sqlite_engine *self = (sqlite_engine *)engine;
    return (self->in_transaction || set_commit(self, CC_COMMIT_DURABLE, err)) &&
           execute(self, sql, parameters, rows, err);
}

static bool begin(cc_engine *engine, cc_commit commit, cc_deadline deadline, cc_error *err) {
    (void)deadline;
    sqlite_engine *self = (sqlite_engine *)engine;
    self->in_transaction =
        set_commit(self, commit, err) &&
        execute(self, commit == CC_COMMIT_NOTHING ? "BEGIN" : "BEGIN IMMEDIATE", NULL, NULL, err);
    return self->in_transaction;
}

static bool commit_all(cc_engine *engine, cc_error *err) {
    sqlite_engine *self = (sqlite_engine *)engine;
    self->in_transaction = !execute(self, "COMMIT", NULL, NULL, err);
    return !self->in_transaction;
}

static void roll_back(cc_engine *engine) {
    sqlite_engine *self = (sqlite_engine *)engine;
    (void)sqlite3_exec(self->db, "ROLLBACK", NULL, NULL, NULL);
    self->in_transaction = false;
}

static bool scrub(cc_engine *engine, cc_error *err) {
    sqlite_engine *self = (sqlite_engine *)engine;
    return set_commit(self, CC_COMMIT_DURABLE, err) &&
           (sqlite3_wal_checkpoint_v2(self->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
                SQLITE_OK ||
            fail_database(self, err));
}

/* Only once the format is known to be ours: the first of these changes the file. */
static bool adopt(cc_engine *engine, cc_error *err) {
    return run_script((sqlite_engine *)engine,
                      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                      "PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF;"
                      "PRAGMA foreign_keys = ON",
                      err);
}

static void release(cc_engine *engine) {
    sqlite_engine *self = (sqlite_engine *)engine;
    for (size_t i = 0; i < CC_COUNT(self->kept); i++) {
        (void)sqlite3_finalize(self->kept[i]);
    }
    (void)sqlite3_close(self->db);
    free(self);
}

static void now_ms(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count;
    (void)values;
    sqlite3_result_int64(context, cc_unix_ms());
}

bool cc_sqlite_open(const char *folder, cc_engine **out, cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "%s/state.db", folder)) {
        return false;
    }
    /* SQLite would make it readable by all. Its other files copy this mode. */
    int created = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    cc_close(&created);
    sqlite_engine *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    self->engine = (cc_engine){
        .name = "state.db",
        .format_sql = "PRAGMA user_version",
        .set_format_sql = "PRAGMA user_version =",
        .columns_sql = "SELECT t.name AS table_name, c.name AS column_name, c.pk AS key_place"
                       " FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"
                       " AND t.name NOT GLOB 'sqlite_*' ORDER BY t.rowid, c.cid",
        .adopt = adopt,
        .begin = begin,
        .run = run,
        .commit = commit_all,
        .roll_back = roll_back,
        .scrub = scrub,
        .release = release,
    };
    *out = &self->engine;
    return (sqlite3_open_v2(path.text, &self->db, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK &&
            sqlite3_busy_timeout(self->db, 5000) == SQLITE_OK &&
            sqlite3_create_function(self->db, "now_ms", 0, SQLITE_UTF8, NULL, now_ms, NULL, NULL) ==
                SQLITE_OK) ||
           fail_database(self, err);
}
