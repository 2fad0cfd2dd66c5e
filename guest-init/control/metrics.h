/* The workload's use of its limits, as the kernel counts it. */
#ifndef CC_GUEST_CONTROL_METRICS_H
#define CC_GUEST_CONTROL_METRICS_H

#include "common/json.h"

/* Adds the figures to an object. */
CC_MUST_USE bool cc_metrics_read(json_t *out, cc_error *err);

#endif
