/* One connection to PostgreSQL, for one thread at a time. No call waits without a limit. */
#ifndef CC_BROKER_POSTGRES_CONNECTION_H
#define CC_BROKER_POSTGRES_CONNECTION_H

#include "host/broker/state/postgres/settings.h"

#define CC_POSTGRES_BATCH_MAX 4

/* {0} is a closed one. */
typedef struct {
    struct pg_conn *server;
    json_t *prepared; /* The name of each statement that the server has, by its text. */
    unsigned serial;
    int timeout_ms;
} cc_postgres_connection;

/* As cc_database_run() has them. `parameters` and `rows` may be NULL. */
typedef struct {
    const char *sql;
    const json_t *parameters;
    json_t *rows;
} cc_postgres_statement;

/* Tries once. `name` is what pg_stat_activity shows. */
CC_MUST_USE bool cc_postgres_connect(cc_postgres_connection *connection,
                                     const cc_postgres_settings *settings, const char *name,
                                     cc_error *err);
void cc_postgres_disconnect(cc_postgres_connection *connection);

/* Runs statements in one round trip, up to the first that fails. If the server goes away or does
 * not answer in time, the connection is closed, and the error is CC_ERR_UNAVAILABLE. */
CC_MUST_USE bool cc_postgres_exchange(cc_postgres_connection *connection,
                                      const cc_postgres_statement *statements, size_t count,
                                      cc_error *err);

#endif
