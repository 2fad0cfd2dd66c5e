/* What injection adds to a request, measured without a VM. */
#ifndef CC_BROKER_EGRESS_BENCH_H
#define CC_BROKER_EGRESS_BENCH_H

#include "common/json.h"

/* Sends small HTTPS requests to a loopback server on two warm connections in turns: one through the
 * proxy, with a secret, and one direct. It keeps a database in a new folder in `home` meanwhile, so
 * the audit log is on the broker's disk. *samples gets {"injected": [ns...], "direct": [ns...]}. */
CC_MUST_USE bool cc_egress_bench(const char *home, json_t **samples, cc_error *err);

#endif
