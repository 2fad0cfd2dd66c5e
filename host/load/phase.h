/* One action, done many times by several clients at once, and timed. */
#ifndef CC_LOAD_PHASE_H
#define CC_LOAD_PHASE_H

#include "common/json.h"
#include "host/load/broker.h"
#include "host/load/client.h"

/* The turns go round the sandboxes. */
typedef struct {
    const cc_load_broker *broker;
    size_t clients;
    cc_load_action *action;
    cc_load_sandbox *sandboxes;
    size_t sandbox_count;
    size_t turns;
} cc_load_phase;

/* *out gets {count, per_second, broker_cpu_ms, p50_ms, p99_ms}. One failure ends it. */
CC_MUST_USE bool cc_load_phase_run(const cc_load_phase *phase, json_t **out, cc_error *err);

#endif
