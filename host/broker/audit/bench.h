/* How a search of the audit log slows as the log grows. */
#ifndef CC_BROKER_AUDIT_BENCH_H
#define CC_BROKER_AUDIT_BENCH_H

#include "common/json.h"

/* Times the search for the 20 oldest events, by their secret, in a log of a thousand events and
 * then of a million. The log is in a new folder in `home`, and takes about 1 GB meanwhile. *samples
 * gets {"measured": [ns...], "floor": [ns...]}. */
CC_MUST_USE bool cc_audit_bench(const char *home, json_t **samples, cc_error *err);

#endif
