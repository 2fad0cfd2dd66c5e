/* Going back to the latest snapshot unasked, for a sandbox with cc.recover (docs/cluster.md). A
 * host can fake its own loss, so each time is logged and shown, and there are few. */
#ifndef CC_BROKER_SANDBOX_RECOVERY_H
#define CC_BROKER_SANDBOX_RECOVERY_H

#include "host/broker/sandbox/sandbox.h"

#define CC_RECOVERIES_MAX 5

/* Within the change in which it lost its guest, for `cause`, and was recorded as paused. That has
 * fenced the old guest. If this fails, the sandbox stays paused. */
void cc_sandbox_recover(cc_sandbox *sandbox, const cc_error *cause);

#endif
