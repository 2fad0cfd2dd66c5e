/* Joins a sandbox to the egress proxy. */
#ifndef CC_BROKER_EGRESS_SANDBOX_H
#define CC_BROKER_EGRESS_SANDBOX_H

#include "host/broker/sandbox/sandbox.h"

/* Gives the guest that it has now its CA and its network: at a claim, after a restore, and after a
 * reconnect. */
CC_MUST_USE bool cc_egress_connect(cc_sandbox *sandbox, cc_error *err);

#endif
