/* The session: joins each of the broker's streams to the supervisor or to the log.
 * cc-init copies the workload's bytes and never parses them. */
#ifndef CC_GUEST_SERVE_H
#define CC_GUEST_SERVE_H

#include "common/channel/tls.h"
#include "guest-init/workload.h"

/* Returns when the channel or the workload has ended. */
void cc_serve(SSL *tls, cc_workload *workload);

#endif
