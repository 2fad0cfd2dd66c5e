/* The session: joins each of the broker's streams to its service.
 * cc-init copies the supervisor's bytes and never parses them. */
#ifndef CC_GUEST_SERVE_H
#define CC_GUEST_SERVE_H

#include "common/channel/tls.h"
#include "guest-init/init.h"

/* Returns when the channel or the workload has ended, and says whether the workload lives on. */
bool cc_serve(SSL *tls, const cc_peer *peer, cc_init *init);

#endif
