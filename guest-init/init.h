/* What cc-init's threads share: the workload. It lasts until the guest ends, across reconnects. */
#ifndef CC_GUEST_INIT_H
#define CC_GUEST_INIT_H

#include <pthread.h>
#include <stdatomic.h>

#include "guest-init/network/network.h"
#include "guest-init/opening.h"
#include "guest-init/workload.h"

typedef struct {
    pthread_mutex_t lock;
    cc_workload workload;
    pthread_mutex_t turn; /* Held by a control call that uses or replaces the workload. */
    cc_scratch scratch;
    cc_network network;
    bool holds_streams;
    cc_buffer held_streams; /* Descriptors. */
    int watch;              /* Becomes readable when the supervisor may have ended. */
    atomic_uint dialled;    /* Open connections to the workload's ports. */
    cc_peer peer;           /* Of the present connection. Under `lock`. */
} cc_init;

/* Takes `workload`. */
CC_MUST_USE bool cc_init_open(cc_init *init, const cc_workload *workload, const cc_scratch *scratch,
                              cc_error *err);

/* The channel needs this lock too, so hold it only to copy descriptors out or to swap them. The
 * guest ends when the supervisor does, unless `pidfd` is -1, as while the workload is replaced. */
cc_workload *cc_init_lock(cc_init *init);
void cc_init_unlock(cc_init *init);

bool cc_init_workload_has_ended(cc_init *init);

/* Gives the supervisor a copy of `stream`: at once, or when streams are released. */
CC_MUST_USE bool cc_init_hand_over(cc_init *init, int stream, cc_error *err);

/* For the time that the workload is frozen. */
void cc_init_hold_streams(cc_init *init);
void cc_init_release_streams(cc_init *init);

/* Serves one stream, in a thread of its own, and may block. `stream` is a socket, which is closed
 * on return. It reads as ended when the broker cancels the stream or the channel breaks. */
typedef void cc_init_service(cc_init *init, int stream);

#endif
