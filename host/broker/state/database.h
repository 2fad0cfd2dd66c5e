/* The broker's database: SQLite, in $CC_HOME/state.db. Any thread may use it. */
#ifndef CC_BROKER_DATABASE_H
#define CC_BROKER_DATABASE_H

#include "common/json.h"

typedef struct cc_database cc_database;

/* Creates or migrates it. One written by a later release is refused, untouched. */
CC_MUST_USE bool cc_database_open(const char *home, cc_database **out, cc_error *err);
void cc_database_free(cc_database *database);
CC_DEFINE_DROP(cc_database, cc_database_free)

/* Runs one statement as one durable transaction. It takes `parameters`, an array of strings and
 * integers for $1, $2 and so on, in that order. `rows` may be NULL; it gets an array with an object
 * for each row, keyed by column name. */
CC_MUST_USE bool cc_database_run(cc_database *database, const char *sql, json_t *parameters,
                                 json_t **rows, cc_error *err);

/* The same for at most one row. *row is NULL if there is none. */
CC_MUST_USE bool cc_database_get(cc_database *database, const char *sql, json_t *parameters,
                                 json_t **row, cc_error *err);

/* A column of a row, or "" if it is not text. */
const char *cc_database_text(const json_t *row, const char *column);

#endif
