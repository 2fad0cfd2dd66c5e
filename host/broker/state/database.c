#include "host/broker/state/database.h"

#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>

#include "common/file.h"

CC_DEFINE_DROP(sqlite3_stmt, sqlite3_finalize)

/* Entry N takes the schema from version N to N + 1. A released entry never changes. */
static const char *const migrations[] = {
    "CREATE TABLE keys (name TEXT PRIMARY KEY, sealed TEXT NOT NULL) STRICT;"
    "CREATE TABLE secrets (name TEXT PRIMARY KEY, mode TEXT NOT NULL, hosts TEXT NOT NULL,"
    "  sealed TEXT NOT NULL, version INTEGER NOT NULL, created_at TEXT NOT NULL,"
    "  updated_at TEXT NOT NULL) STRICT;"
    "CREATE TABLE launches (host_data TEXT PRIMARY KEY, created_at INTEGER NOT NULL,"
    "  guest_key TEXT) STRICT;"
    "CREATE INDEX launches_by_age ON launches (created_at);"
    "CREATE TABLE releases (serial INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
    "  folder TEXT NOT NULL, manifest_sha256 TEXT NOT NULL, retired INTEGER NOT NULL) STRICT;"
    "CREATE TABLE enrolments (manifest_sha256 TEXT NOT NULL, shape TEXT NOT NULL,"
    "  rtmr0 TEXT NOT NULL, PRIMARY KEY (manifest_sha256, shape, rtmr0)) STRICT;",
};

struct cc_database {
    pthread_mutex_t lock;
    sqlite3 *db;
};

static bool fail_database(cc_database *database, cc_error *err) {
    return CC_FAIL(err, CC_ERR_SYSTEM, "state.db: %s", sqlite3_errmsg(database->db));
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
                    "PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF",
                    err)) {
        return false;
    }
    for (; version < CC_COUNT(migrations); version++) {
        CC_AUTO(cc_buffer) sql = {0};
        if (!cc_buffer_printf(&sql, err, "BEGIN IMMEDIATE; %s PRAGMA user_version = %zu; COMMIT",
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
    database->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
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
        (void)sqlite3_close(database->db);
        free(database);
    }
}

static int bind_value(sqlite3_stmt *statement, int index, const json_t *value) {
    return json_is_integer(value)
               ? sqlite3_bind_int64(statement, index, json_integer_value(value))
               : sqlite3_bind_text(statement, index, json_string_value(value), -1, SQLITE_STATIC);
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

static bool run_locked(cc_database *database, const char *sql, json_t *parameters, json_t *rows,
                       cc_error *err) {
    CC_AUTO(sqlite3_stmt) *statement = NULL;
    int status = sqlite3_prepare_v2(database->db, sql, -1, &statement, NULL);
    for (size_t i = 0; status == SQLITE_OK && i < json_array_size(parameters); i++) {
        status = bind_value(statement, (int)i + 1, json_array_get(parameters, i));
    }
    while ((status == SQLITE_OK || status == SQLITE_ROW) &&
           (status = sqlite3_step(statement)) == SQLITE_ROW) {
        if (json_array_append_new(rows, read_row(statement)) != 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "state.db holds a row that cannot be read");
        }
    }
    return status == SQLITE_DONE || fail_database(database, err);
}

bool cc_database_run(cc_database *database, const char *sql, json_t *parameters, json_t **rows,
                     cc_error *err) {
    CC_AUTO(json_t) *owned = parameters;
    CC_AUTO(json_t) *result = json_array();
    if (owned == NULL || result == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "text that is not UTF-8 cannot be stored");
    }
    (void)pthread_mutex_lock(&database->lock);
    bool ran = run_locked(database, sql, owned, result, err);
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

const char *cc_database_text(const json_t *row, const char *column) {
    const char *text = json_string_value(json_object_get(row, column));
    return text == NULL ? "" : text;
}
