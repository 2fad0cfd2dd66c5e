/* What database.c needs of SQLite and of PostgreSQL. It calls all but `run_aside` under its
 * lock. */
#ifndef CC_BROKER_ENGINE_H
#define CC_BROKER_ENGINE_H

#include "common/clock.h"
#include "host/broker/state/database.h"

typedef struct cc_engine cc_engine;

/* Rows are appended to `rows`. */
typedef bool cc_engine_query(cc_engine *engine, const char *sql, const json_t *parameters,
                             json_t *rows, cc_error *err);

/* The first member of each engine's own structure. */
struct cc_engine {
    const char *name;
    const char *format_sql;     /* Gives {user_version}: how many migrations have run. */
    const char *set_format_sql; /* The number follows. */
    const char *columns_sql;

    bool (*begin)(cc_engine *engine, cc_commit commit, cc_deadline deadline, cc_error *err);
    cc_engine_query *run;
    bool (*commit)(cc_engine *engine, cc_error *err);
    void (*roll_back)(cc_engine *engine); /* Also after a commit that failed. */
    void (*release)(cc_engine *engine);

    /* A file's alone. */
    bool (*adopt)(cc_engine *engine, cc_error *err);
    bool (*scrub)(cc_engine *engine, cc_error *err);

    /* A server's alone. There, `run` is called only within a transaction. */
    int64_t timeout_ms;
    cc_engine_query *run_aside; /* One statement that takes no turn, from any thread. */
    bool (*exclude_others)(cc_engine *engine, cc_error *err);
};

/* The caller releases *out, if it is set, even after a failure. */
CC_MUST_USE bool cc_sqlite_open(const char *folder, cc_engine **out, cc_error *err);

/* The same. `section` is config.json's "database", and `format` the latest that is known. */
CC_MUST_USE bool cc_postgres_open(json_t *section, size_t format, cc_engine **out, cc_error *err);

#endif
