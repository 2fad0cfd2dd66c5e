/* The broker's database: SQLite, in $CC_HOME/state.db. Any thread may use it. */
#ifndef CC_BROKER_DATABASE_H
#define CC_BROKER_DATABASE_H

#include "common/json.h"

typedef struct cc_database cc_database;

/* Creates or migrates it. One written by a later release is refused, untouched. */
CC_MUST_USE bool cc_database_open(const char *home, cc_database **out, cc_error *err);
void cc_database_free(cc_database *database);
CC_DEFINE_DROP(cc_database, cc_database_free)

/* Runs one statement: durably, or as part of this thread's transaction. It takes `parameters`, an
 * array of strings, integers, booleans (0 and 1) and nulls for $1, $2 and so on. `rows` may be
 * NULL; it gets an array with an object for each row, keyed by column name. A broken constraint is
 * CC_ERR_CONFLICT. */
CC_MUST_USE bool cc_database_run(cc_database *database, const char *sql, json_t *parameters,
                                 json_t **rows, cc_error *err);

/* The same for at most one row. *row is NULL if there is none. */
CC_MUST_USE bool cc_database_get(cc_database *database, const char *sql, json_t *parameters,
                                 json_t **row, cc_error *err);

typedef enum {
    CC_COMMIT_DURABLE, /* On the disk when the commit returns. */
    CC_COMMIT_LAZY,    /* Survives the broker's death; a power cut, after the next durable one. */
} cc_commit;

/* `CC_AUTO(cc_transaction) transaction = {0};` rolls back unless it was committed. Every other
 * thread waits for it, so do nothing slow inside, and take no lock that is held around a query.
 * Transactions nest, and the outermost decides the kind of commit. */
typedef struct {
    cc_database *database;
} cc_transaction;

CC_MUST_USE bool cc_transaction_begin(cc_transaction *transaction, cc_database *database,
                                      cc_commit commit, cc_error *err);
CC_MUST_USE bool cc_transaction_commit(cc_transaction *transaction, cc_error *err);
void cc_transaction_drop(cc_transaction *transaction);

/* After a key's row was deleted or replaced: empties the write-ahead log, which has old copies. */
CC_MUST_USE bool cc_database_scrub(cc_database *database, cc_error *err);

#endif
