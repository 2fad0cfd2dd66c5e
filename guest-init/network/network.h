/* The workload's network. It has no way out but this: cc-init catches every outbound TCP
 * connection and DNS query, and hands it to the broker in a stream. See docs/network.md. */
#ifndef CC_GUEST_NETWORK_H
#define CC_GUEST_NETWORK_H

#include <stdatomic.h>

#include "common/error.h"

/* It lasts as long as the guest. */
typedef struct {
    int listener;
    int resolver;
    /* Counted here too: a workload that does not read keeps a stream after the broker is done. */
    atomic_int connections;
} cc_network;

/* Sets up the network namespace, which cc-init shares with the workload, and the workload's files.
 * It needs no sandbox. */
CC_MUST_USE bool cc_network_open(cc_network *network, cc_error *err);

/* Serves one `e` stream until it ends, so each needs a thread. `stream` is borrowed. */
void cc_network_serve(cc_network *network, int stream);

#endif
