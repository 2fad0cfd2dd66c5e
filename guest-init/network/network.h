/* The workload's network. It has no way out but this: cc-init catches every outbound TCP
 * connection and DNS query, and hands it to the broker in a stream. See docs/network.md. */
#ifndef CC_GUEST_NETWORK_H
#define CC_GUEST_NETWORK_H

#include "common/cleanup.h"
#include "common/error.h"

typedef struct cc_network cc_network;

/* Sets up the network namespace, and the files under the workload's root folder. Both descriptors
 * are borrowed. It needs no sandbox, and may be repeated on the same namespace after a free. */
CC_MUST_USE bool cc_network_open(int namespace, int root, cc_network **out, cc_error *err);

/* No stream may be in service. */
void cc_network_free(cc_network *network);
CC_DEFINE_DROP(cc_network, cc_network_free)

/* Serves one `e` stream until it ends, so each needs a thread. `stream` is borrowed. */
void cc_network_serve(cc_network *network, int stream);

#endif
