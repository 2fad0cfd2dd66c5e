/* Every table at once, whatever the migrations have made. Each has a primary key. */
#ifndef CC_BROKER_TABLES_H
#define CC_BROKER_TABLES_H

#include "host/broker/state/database.h"

/* An array of {name, columns, key}, the last two being arrays of names, from the oldest table. */
CC_MUST_USE bool cc_tables_describe(cc_database *database, json_t **out, cc_error *err);

bool cc_table_has_column(const json_t *table, const char *name);

/* Replaces *rows, NULL at first, with the next few rows by key. It is empty after the last. */
CC_MUST_USE bool cc_table_next(cc_database *database, const json_t *table, json_t **rows,
                               cc_error *err);

/* Sets one column of a row that cc_table_next() gave. */
CC_MUST_USE bool cc_table_update(cc_database *database, const json_t *table, const json_t *row,
                                 const char *column, const char *text, cc_error *err);

/* Makes `to` hold just the rows of `from`, and counts them. The caller has a transaction on each.
 */
CC_MUST_USE bool cc_tables_copy(cc_database *from, cc_database *to, size_t *count, cc_error *err);

#endif
