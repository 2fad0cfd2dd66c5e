/* How other threads get streams from the one that owns a guest's multiplexer. */
#ifndef CC_BROKER_SANDBOX_OPENINGS_H
#define CC_BROKER_SANDBOX_OPENINGS_H

#include <pthread.h>
#include <sys/queue.h>

#include "common/channel/mux.h"

#define CC_PARKED_STREAMS 2

typedef struct {
    int event; /* Readable when the multiplexer's thread has something to do. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool closed;
    STAILQ_HEAD(, cc_opening_request) requests;
    size_t count;
    struct cc_parking *parking;
} cc_openings;

/* One that failed may be dropped. */
CC_MUST_USE bool cc_openings_init(cc_openings *openings, cc_error *err);
void cc_openings_drop(cc_openings *openings);

/* A socket that will be joined to a new stream. */
CC_MUST_USE bool cc_openings_ask(cc_openings *openings, cc_service service, int *out,
                                 cc_error *err);

/* Waits for the guest to write to one of these sockets, or end it, while they and their other ends
 * are closed. New ones then take their places, and nothing is lost. It returns at once, with the
 * same ones, unless both are quiet; and with -1 for each if the channel ends. */
void cc_openings_park(cc_openings *openings, int streams[CC_PARKED_STREAMS]);

/* For the multiplexer's thread: after cc_mux_run(mux, openings->event, ...), and at its end. */
CC_MUST_USE bool cc_openings_serve(cc_openings *openings, cc_mux *mux, cc_error *err);
void cc_openings_close(cc_openings *openings);

#endif
