/* Pulling and lifting the kill switch (docs/kill-switch.md). These check that the caller may. */
#ifndef CC_BROKER_STOP_SWITCH_H
#define CC_BROKER_STOP_SWITCH_H

#include "host/broker/access/caller.h"
#include "host/broker/broker.h"

#define CC_STOPS_MAX 1000 /* In force, by one user. */
#define CC_STOP_REASON_MAX 500

typedef struct {
    const char *tenant; /* The caller's own, unless the caller is an operator. */
    const char *scope;  /* sandbox, thread, user or tenant. */
    const char *name;   /* Of that. */
    const char *reason;
} cc_stop_request;

/* In one durable transaction: records the stop, revokes keys, denies approvals and logs it all.
 * Ending the sandboxes is left to each broker's enforcer. *out is its description, with
 * `keysRevoked`. The same request again gives the same stop. */
CC_MUST_USE bool cc_stop_pull(const cc_broker *broker, const cc_caller *caller,
                              const cc_stop_request *request, json_t **out, cc_error *err);

CC_MUST_USE bool cc_stop_lift(const cc_broker *broker, const cc_caller *caller, const char *id,
                              cc_error *err);

/* The descriptions that the caller may see of a tenant's stops, by id, after the id `after`. */
CC_MUST_USE bool cc_stops_list(cc_database *database, const cc_caller *caller, const char *tenant,
                               const char *after, size_t limit, json_t **out, cc_error *err);

/* {ended, paused, running}: how many of the sandboxes that the stop found are so now. */
CC_MUST_USE bool cc_stop_count(cc_database *database, const char *id, json_t **out, cc_error *err);

#endif
