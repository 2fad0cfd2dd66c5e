/* What a sandbox has used lately, as its guest reports it. Samples do not outlive the broker. */
#ifndef CC_BROKER_SANDBOX_SAMPLES_H
#define CC_BROKER_SANDBOX_SAMPLES_H

#include "host/broker/sandbox/sandbox.h"

#define CC_SAMPLE_INTERVAL_MS 15000
#define CC_SAMPLES_MAX 240

/* Takes one, unless it has one of this second or is being asked already. */
void cc_sandbox_sample(cc_sandbox *sandbox);

/* E2B's "Metric" objects between two Unix times, oldest first. */
CC_MUST_USE bool cc_sandbox_samples(cc_sandbox *sandbox, int64_t start_s, int64_t end_s,
                                    json_t **out, cc_error *err);

#endif
