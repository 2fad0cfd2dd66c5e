/* Just enough reading of our own SQL to run it on both engines. It never sees a user's text. */
#ifndef CC_BROKER_SQL_H
#define CC_BROKER_SQL_H

#include "common/json.h"

#define CC_SQL_PARAMETERS_MAX 1000

/* Takes the next statement off a script, without its semicolon. False at the end. */
bool cc_sql_split(cc_bytes *script, cc_bytes *statement);

/* Whether the first word is `keyword`, in either case. */
bool cc_sql_starts_with(const char *sql, const char *keyword);

/* Appends the statement as PostgreSQL must have it to act as SQLite does: integers have 64 bits,
 * text compares by its bytes, and a null has no type. No value is put into the text. *count gets
 * the highest parameter's number. */
CC_MUST_USE bool cc_sql_for_postgres(const char *sql, const json_t *parameters, cc_buffer *out,
                                     size_t *count, cc_error *err);

#endif
