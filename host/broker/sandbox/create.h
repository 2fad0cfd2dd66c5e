/* From a request to a running sandbox. */
#ifndef CC_BROKER_CREATE_H
#define CC_BROKER_CREATE_H

#include "host/broker/sandbox/registry.h"

#define CC_ORIGIN_SIZE 128

/* SHA-256 digests in hex, or "". While a sandbox lives, a create with its key gives it again. */
typedef struct {
    char key[65];
    char request[65];
} cc_idempotency;

/* What a sandbox continues. All empty for a new one, whose lineage is its own id. */
typedef struct {
    char lineage[CC_ORIGIN_SIZE];
    char snapshot[CC_ORIGIN_SIZE];
    char image[CC_ORIGIN_SIZE]; /* The id of the image that it must have. */
    bool forks;                 /* It continues the sandbox that the snapshot is of. */
    cc_idempotency idempotency;
} cc_origin;

/* `body` is that of POST /sandboxes (spec.h). Returns when the sandbox runs, or when all that was
 * started for it is gone. */
CC_MUST_USE bool cc_sandbox_create(const cc_broker *broker, const cc_caller *caller, json_t *body,
                                   const cc_origin *origin, int client, cc_sandbox **out,
                                   cc_error *err);

#endif
