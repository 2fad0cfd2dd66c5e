/* New sandboxes that continue a snapshot: from a template, and as forks. */
#ifndef CC_BROKER_SNAPSHOT_ORIGIN_H
#define CC_BROKER_SNAPSHOT_ORIGIN_H

#include "host/broker/sandbox/create.h"

#define CC_FORKS_MAX 100

/* If the templateID of *body is one of the caller's snapshots, fills `origin`, and replaces *body
 * by a request for the snapshot's image and shape. */
CC_MUST_USE bool cc_snapshot_resolve(const cc_broker *broker, const cc_caller *caller,
                                     json_t **body, cc_origin *origin, cc_error *err);

/* Makes a new sandbox hold the snapshot of its origin, if any, with the secrets that go with that.
 * A fork also gets its source's network rules as they are now. */
CC_MUST_USE bool cc_snapshot_admit(cc_sandbox *sandbox, const cc_origin *origin, cc_error *err);

typedef struct {
    cc_sandbox *sandbox; /* A reference, or NULL with the cause. */
    cc_error cause;
} cc_fork_result;

/* Saves a running sandbox once, and makes `count` others of it, a few at a time. Success means that
 * each of them has its result. */
CC_MUST_USE bool cc_snapshot_fork(cc_sandbox *source, const cc_caller *caller, uint32_t timeout_s,
                                  int client, size_t count, cc_fork_result *results, cc_error *err);

#endif
