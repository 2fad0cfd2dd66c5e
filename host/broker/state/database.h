/* The broker's database: SQLite in $CC_HOME/state.db, or a PostgreSQL that several brokers share.
 * Any thread may use it. docs/database.md has the SQL that both take. */
#ifndef CC_BROKER_DATABASE_H
#define CC_BROKER_DATABASE_H

#include "common/json.h"

typedef struct cc_database cc_database;

/* Opens the one that the home's settings name, and creates or migrates its tables. One written by
 * a later release is refused, untouched. */
CC_MUST_USE bool cc_database_open(const char *home, cc_database **out, cc_error *err);

/* The same for the folder's state.db, whatever the settings say. */
CC_MUST_USE bool cc_database_open_file(const char *folder, cc_database **out, cc_error *err);

void cc_database_free(cc_database *database);
CC_DEFINE_DROP(cc_database, cc_database_free)

/* Whether it is PostgreSQL, which other brokers may be using. */
bool cc_database_is_shared(const cc_database *database);

/* Runs one statement: durably, or as part of this thread's transaction. It takes `parameters`, an
 * array of strings, integers, booleans (0 and 1) and nulls for $1, $2 and so on. `rows` may be
 * NULL; it gets an array with an object for each row, keyed by column name. A broken constraint is
 * CC_ERR_CONFLICT, and undoes that statement alone. A server that went away is waited for; one that
 * stays away is CC_ERR_UNAVAILABLE. The function now_ms() is the database's clock. */
CC_MUST_USE bool cc_database_run(cc_database *database, const char *sql, json_t *parameters,
                                 json_t **rows, cc_error *err);

/* The same for at most one row. *row is NULL if there is none. */
CC_MUST_USE bool cc_database_get(cc_database *database, const char *sql, json_t *parameters,
                                 json_t **row, cc_error *err);

/* A write that must not wait for other brokers' transactions, such as a heartbeat. So it may fall
 * within one of them, and after a lost connection it may run twice. */
CC_MUST_USE bool cc_database_run_out_of_turn(cc_database *database, const char *sql,
                                             json_t *parameters, json_t **rows, cc_error *err);

typedef enum {
    CC_COMMIT_DURABLE, /* On the disk when the commit returns. */
    CC_COMMIT_LAZY,    /* Survives the broker's death; a power cut, after the next durable one. */
    CC_COMMIT_NOTHING, /* Only reads, all of one moment, and holds up no other process. */
} cc_commit;

/* `CC_AUTO(cc_transaction) transaction = {0};` rolls back unless it was committed. Every other
 * writer, in any broker, waits for it, so do nothing slow inside, and take no lock that is held
 * around a query. Transactions nest, and the outermost decides the kind of commit. On PostgreSQL
 * every commit is durable. */
typedef struct {
    cc_database *database;
} cc_transaction;

CC_MUST_USE bool cc_transaction_begin(cc_transaction *transaction, cc_database *database,
                                      cc_commit commit, cc_error *err);
CC_MUST_USE bool cc_transaction_commit(cc_transaction *transaction, cc_error *err);
void cc_transaction_drop(cc_transaction *transaction);

/* After a key's row was deleted or replaced: empties SQLite's write-ahead log, which has old
 * copies. A client cannot erase PostgreSQL's. */
CC_MUST_USE bool cc_database_scrub(cc_database *database, cc_error *err);

/* Within a transaction that invalidates what brokers hold in memory. It is CC_ERR_CONFLICT if
 * another broker is connected. One that was cut off can write no more until it restarts. */
CC_MUST_USE bool cc_database_exclude_others(cc_database *database, cc_error *err);

/* An array of {table_name, column_name, key_place}, by table and then by column. key_place is the
 * column's place in the primary key, from 1, or 0. */
CC_MUST_USE bool cc_database_columns(cc_database *database, json_t **out, cc_error *err);

#endif
