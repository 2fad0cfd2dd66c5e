#include "host/broker/state/postgres/readers.h"

#include <poll.h>

#define RETRY_PAUSE_MS 100

void cc_postgres_readers_init(cc_postgres_readers *readers, const cc_postgres_settings *settings) {
    *readers = (cc_postgres_readers){.settings = settings,
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .returned = PTHREAD_COND_INITIALIZER,
                                     .count = (size_t)settings->connections - 1};
}

void cc_postgres_readers_drop(cc_postgres_readers *readers) {
    while (readers->count > 0) {
        cc_postgres_disconnect(&readers->idle[--readers->count]);
    }
}

bool cc_postgres_may_retry(const cc_postgres_connection *connection, cc_deadline deadline) {
    if (connection->server != NULL || cc_deadline_left_ms(deadline) == 0) {
        return false;
    }
    (void)poll(NULL, 0, RETRY_PAUSE_MS);
    return true;
}

static bool borrow(cc_postgres_readers *readers, cc_deadline deadline, cc_postgres_connection *out,
                   cc_error *err) {
    struct timespec until = {deadline.at_ms / 1000, deadline.at_ms % 1000 * 1000000};
    (void)pthread_mutex_lock(&readers->lock);
    for (int status = 0; readers->count == 0 && status == 0;) {
        status =
            pthread_cond_clockwait(&readers->returned, &readers->lock, CLOCK_MONOTONIC, &until);
    }
    bool found = readers->count > 0;
    if (found) {
        *out = readers->idle[--readers->count];
    }
    (void)pthread_mutex_unlock(&readers->lock);
    return found || CC_FAIL(err, CC_ERR_UNAVAILABLE,
                            "PostgreSQL is away or busy: no connection came free in time");
}

bool cc_postgres_read(cc_postgres_readers *readers, const cc_postgres_statement *statement,
                      cc_error *err) {
    cc_deadline deadline = cc_deadline_in(readers->settings->timeout_ms);
    cc_postgres_connection connection;
    if (!borrow(readers, deadline, &connection, err)) {
        return false;
    }
    bool read = false;
    do {
        (void)json_array_clear(statement->rows);
        read = (connection.server != NULL ||
                cc_postgres_connect(&connection, readers->settings, "cc-sandbox", err)) &&
               cc_postgres_exchange(&connection, statement, 1, err);
    } while (!read && cc_postgres_may_retry(&connection, deadline));
    (void)pthread_mutex_lock(&readers->lock);
    readers->idle[readers->count++] = connection;
    (void)pthread_cond_signal(&readers->returned);
    (void)pthread_mutex_unlock(&readers->lock);
    return read;
}
