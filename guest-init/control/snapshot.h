/* The control calls that save, restore and thaw the workload. Each needs cc_init's `turn`. */
#ifndef CC_GUEST_CONTROL_SNAPSHOT_H
#define CC_GUEST_CONTROL_SNAPSHOT_H

#include "guest-init/control/control.h"

/* Sends its own result, and returns, with the workload running, when the stream has ended. */
CC_MUST_USE bool cc_snapshot_save(const cc_control_call *call, cc_error *err);

CC_MUST_USE bool cc_snapshot_restore(const cc_control_call *call, cc_error *err);
CC_MUST_USE bool cc_snapshot_thaw(const cc_control_call *call, cc_error *err);

#endif
