#include "host/broker/state/database.h"

#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <string.h>

#include "common/file.h"

#define STATEMENTS_KEPT 128

/* File N of migrations/ takes the schema from version N - 1 to N. A released one never changes. */
static const char *const migrations[] = {
#include "migrations.inc"
};

struct cc_database {
    pthread_mutex_t lock; /* Recursive, and held from a transaction's beginning to its end. */
    sqlite3 *db;
    unsigned depth;
    cc_commit commit;
    sqlite3_stmt *kept[STATEMENTS_KEPT];
    size_t oldest;
};

static bool fail_database(cc_database *database, cc_error *err) {
    bool conflict = sqlite3_errcode(database->db) == SQLITE_CONSTRAINT;
    return CC_FAIL(err, conflict ? CC_ERR_CONFLICT : CC_ERR_SYSTEM, "state.db: %s",
                   sqlite3_errmsg(database->db));
}

static bool run_script(cc_database *database, const char *sql, cc_error *err) {
    return sqlite3_exec(database->db, sql, NULL, NULL, NULL) == SQLITE_OK ||
           fail_database(database, err);
}

static bool migrate(cc_database *database, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(database, "PRAGMA user_version", json_array(), &row, err)) {
        return false;
    }
    size_t version = (size_t)json_integer_value(json_object_get(row, "user_version"));
    if (version > CC_COUNT(migrations)) {
        return CC_FAIL(err, CC_ERR_CONFLICT,
                       "state.db has format %zu and this release knows %zu: upgrade cc-sandbox",
                       version, CC_COUNT(migrations));
    }
    if (!run_script(database,
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                    "PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF;"
                    "PRAGMA foreign_keys = ON",
                    err)) {
        return false;
    }
    for (; version < CC_COUNT(migrations); version++) {
        CC_AUTO(cc_buffer) sql = {0};
        if (!cc_buffer_printf(&sql, err, "BEGIN IMMEDIATE; %s\nPRAGMA user_version = %zu; COMMIT",
                              migrations[version], version + 1) ||
            !run_script(database, cc_buffer_text(&sql), err)) {
            return false;
        }
    }
    return true;
}

bool cc_database_open(const char *home, cc_database **out, cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "%s/state.db", home)) {
        return false;
    }
    /* SQLite would make it readable by all. Its other files copy this mode. */
    int created = open(path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    cc_close(&created);
    CC_AUTO(cc_database) *database = calloc(1, sizeof *database);
    if (database == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    database->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    if (sqlite3_open_v2(path.text, &database->db, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK ||
        sqlite3_busy_timeout(database->db, 5000) != SQLITE_OK) {
        return fail_database(database, err);
    }
    if (!migrate(database, err)) {
        return false;
    }
    *out = CC_MOVE(database);
    return true;
}

void cc_database_free(cc_database *database) {
    if (database != NULL) {
        for (size_t i = 0; i < CC_COUNT(database->kept); i++) {
            (void)sqlite3_finalize(database->kept[i]);
        }
        (void)sqlite3_close(database->db);
        free(database);
    }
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

static bool prepare(cc_database *database, const char *sql, sqlite3_stmt **out, cc_error *err) {
    for (size_t i = 0; i < CC_COUNT(database->kept) && database->kept[i] != NULL; i++) {
        if (strcmp(sqlite3_sql(database->kept[i]), sql) == 0) {
            *out = database->kept[i];
            return true;
        }
    }
    if (sqlite3_prepare_v2(database->db, sql, -1, out, NULL) != SQLITE_OK) {
        return fail_database(database, err);
    }
    (void)sqlite3_finalize(database->kept[database->oldest]);
    database->kept[database->oldest] = *out;
    database->oldest = (database->oldest + 1) % CC_COUNT(database->kept);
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

static bool step_all(cc_database *database, sqlite3_stmt *statement, json_t *rows, cc_error *err) {
    int status = 0;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        if (json_array_append_new(rows, read_row(statement)) != 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "state.db holds a row that cannot be read");
        }
    }
    return status == SQLITE_DONE || fail_database(database, err);
}

static bool run_locked(cc_database *database, const char *sql, json_t *parameters, json_t *rows,
                       cc_error *err) {
    /* A full disk makes SQLite roll back by itself. What follows must not then commit alone. */
    if (database->depth > 0 && sqlite3_get_autocommit(database->db) != 0) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "state.db: the transaction has failed");
    }
    sqlite3_stmt *statement = NULL;
    if (!prepare(database, sql, &statement, err)) {
        return false;
    }
    bool ran = bind_all(statement, parameters, err) && step_all(database, statement, rows, err);
    (void)sqlite3_reset(statement);
    (void)sqlite3_clear_bindings(statement);
    return ran;
}

/* Not through the kept statements: this pragma acts when it is prepared. */
static bool set_commit(cc_database *database, cc_commit commit, cc_error *err) {
    const char *sql =
        commit == CC_COMMIT_LAZY ? "PRAGMA synchronous = NORMAL" : "PRAGMA synchronous = FULL";
    if (database->commit != commit && !run_script(database, sql, err)) {
        return false;
    }
    database->commit = commit;
    return true;
}

bool cc_database_run(cc_database *database, const char *sql, json_t *parameters, json_t **rows,
                     cc_error *err) {
    CC_AUTO(json_t) *owned = parameters;
    CC_AUTO(json_t) *result = json_array();
    if (owned == NULL || result == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "text that is not UTF-8 cannot be stored");
    }
    (void)pthread_mutex_lock(&database->lock);
    bool ran = (database->depth > 0 || set_commit(database, CC_COMMIT_DURABLE, err)) &&
               run_locked(database, sql, owned, result, err);
    (void)pthread_mutex_unlock(&database->lock);
    if (ran && rows != NULL) {
        *rows = CC_MOVE(result);
    }
    return ran;
}

bool cc_database_get(cc_database *database, const char *sql, json_t *parameters, json_t **row,
                     cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_database_run(database, sql, parameters, &rows, err)) {
        return false;
    }
    *row = json_incref(json_array_get(rows, 0));
    return true;
}

bool cc_transaction_begin(cc_transaction *transaction, cc_database *database, cc_commit commit,
                          cc_error *err) {
    (void)pthread_mutex_lock(&database->lock);
    if (database->depth > 0 ? !run_locked(database, "SAVEPOINT nested", NULL, NULL, err)
                            : !set_commit(database, commit, err) ||
                                  !run_locked(database, "BEGIN IMMEDIATE", NULL, NULL, err)) {
        (void)pthread_mutex_unlock(&database->lock);
        return false;
    }
    database->depth++;
    transaction->database = database;
    return true;
}

static void leave(cc_transaction *transaction) {
    cc_database *database = CC_MOVE(transaction->database);
    database->depth--;
    (void)pthread_mutex_unlock(&database->lock);
}

bool cc_transaction_commit(cc_transaction *transaction, cc_error *err) {
    cc_database *database = transaction->database;
    if (!run_locked(database, database->depth > 1 ? "RELEASE nested" : "COMMIT", NULL, NULL, err)) {
        return false;
    }
    leave(transaction);
    return true;
}

void cc_transaction_drop(cc_transaction *transaction) {
    cc_database *database = transaction->database;
    if (database != NULL) {
        (void)sqlite3_exec(database->db,
                           database->depth > 1 ? "ROLLBACK TO nested; RELEASE nested" : "ROLLBACK",
                           NULL, NULL, NULL);
        leave(transaction);
    }
}

bool cc_database_scrub(cc_database *database, cc_error *err) {
    (void)pthread_mutex_lock(&database->lock);
    bool done = set_commit(database, CC_COMMIT_DURABLE, err) &&
                (sqlite3_wal_checkpoint_v2(database->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL,
                                           NULL) == SQLITE_OK ||
                 fail_database(database, err));
    (void)pthread_mutex_unlock(&database->lock);
    return done;
}
