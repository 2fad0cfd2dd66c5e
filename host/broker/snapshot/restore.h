/* Gives a sandbox's saved state to a new guest. Each of these runs within a change. */
#ifndef CC_BROKER_SNAPSHOT_RESTORE_H
#define CC_BROKER_SNAPSHOT_RESTORE_H

#include "host/broker/sandbox/sandbox.h"

/* Restores the snapshot that a new sandbox holds into the guest that it has, and sets it running.
 */
CC_MUST_USE bool cc_snapshot_start(cc_sandbox *sandbox, int client, cc_error *err);

/* The same for a paused one, with a new guest. Without `memory` only the disk is restored. On
 * failure it stays paused. One that has run since its snapshot is CC_ERR_CONFLICT. */
CC_MUST_USE bool cc_snapshot_resume(cc_sandbox *sandbox, bool memory, uint32_t timeout_s,
                                    int client, cc_error *err);

/* Gives up all that has happened since `id`, a snapshot of this sandbox, and resumes from that.
 * NULL is its latest. Nothing is given up unless all of the snapshot can be read. */
CC_MUST_USE bool cc_snapshot_roll_back(cc_sandbox *sandbox, const char *id, uint32_t timeout_s,
                                       int client, cc_error *err);

/* After a restart of the broker, finishes a restore that was cut short. */
CC_MUST_USE bool cc_snapshot_reconnected(cc_sandbox *sandbox, cc_error *err);

/* A running sandbox has lost its guest. Says whether it has a snapshot of its own to go back to. */
bool cc_snapshot_falls_back(cc_sandbox *sandbox, const cc_error *cause);

/* Sets cc.snapshot in a sandbox's description, if it has one. This needs no change. */
CC_MUST_USE bool cc_snapshot_describe_held(cc_sandbox *sandbox, json_t *description, cc_error *err);

#endif
