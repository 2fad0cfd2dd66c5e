/* The pool of connections for what takes no turn: mostly reads. Any thread may use it. */
#ifndef CC_BROKER_POSTGRES_READERS_H
#define CC_BROKER_POSTGRES_READERS_H

#include <pthread.h>

#include "common/clock.h"
#include "host/broker/state/postgres/connection.h"

typedef struct {
    const cc_postgres_settings *settings;
    pthread_mutex_t lock;
    pthread_cond_t returned;
    cc_postgres_connection idle[CC_POSTGRES_CONNECTIONS_MAX]; /* A stack; closed until needed. */
    size_t count;
} cc_postgres_readers;

void cc_postgres_readers_init(cc_postgres_readers *readers, const cc_postgres_settings *settings);
void cc_postgres_readers_drop(cc_postgres_readers *readers);

/* Asks again, on a new connection, for as long as the time-out allows. */
CC_MUST_USE bool cc_postgres_read(cc_postgres_readers *readers,
                                  const cc_postgres_statement *statement, cc_error *err);

/* After a failure: whether the connection was lost and there is time to try again. It pauses. */
bool cc_postgres_may_retry(const cc_postgres_connection *connection, cc_deadline deadline);

#endif
