/* Takes a sandbox's state from its guest, and seals it into the store. */
#ifndef CC_BROKER_SNAPSHOT_SAVE_H
#define CC_BROKER_SNAPSHOT_SAVE_H

#include "host/broker/audit/audit.h"
#include "host/broker/sandbox/sandbox.h"
#include "host/broker/snapshot/snapshots.h"

typedef enum {
    CC_SAVE_PAUSE,      /* The guest is destroyed. */
    CC_SAVE_CHECKPOINT, /* The snapshot is listed, and the sandbox runs on. */
    CC_SAVE_FORK,       /* It runs on. The caller releases the fork's hold on the snapshot. */
} cc_save_purpose;

typedef struct {
    cc_save_purpose purpose;
    bool memory;
    const char *name;   /* For a checkpoint. May be NULL. */
    const char *reason; /* For the audit log. */
} cc_save_request;

/* Within a change. A sandbox that is not running is CC_ERR_CONFLICT. On failure it runs on, with
 * the snapshot that it had. */
CC_MUST_USE bool cc_snapshot_save(cc_sandbox *sandbox, const cc_save_request *request,
                                  cc_snapshot_id *out, cc_error *err);

#define CC_FORK_HOLDER_SIZE (sizeof CC_FORK_HOLDER_PREFIX + sizeof(cc_snapshot_id))

/* Returns `out`. */
char *cc_fork_holder(const cc_snapshot_id *id, char out[CC_FORK_HOLDER_SIZE]);

/* Within a change: cc_catalog_set_standing(), unless another broker has taken the sandbox over. */
CC_MUST_USE bool cc_snapshot_set_standing(cc_sandbox *sandbox, const char *standing,
                                          const char *cause, cc_error *err);

/* To a client, "not found" means that the sandbox is gone. A missing file must not say so. */
void cc_snapshot_keep_found(cc_sandbox *sandbox, cc_error *err);

#endif
