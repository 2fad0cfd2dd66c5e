/* Signed statements of where the audit chain stood, and checking the log against them.
 * The latest is also kept outside the database, in $CC_HOME/audit.checkpoint. */
#ifndef CC_BROKER_AUDIT_CHECKPOINT_H
#define CC_BROKER_AUDIT_CHECKPOINT_H

#include "host/broker/broker.h"

/* Signs the head of the chain if it has moved, and only if it follows from the latest checkpoint.
 * For the broker's start, its end, and once a minute. `out` may be NULL; it gets the checkpoint. */
CC_MUST_USE bool cc_audit_checkpoint(const cc_broker *broker, json_t **out, cc_error *err);

/* Checks the whole chain, every stored checkpoint, and `kept` unless that is NULL. A log that was
 * tampered with is CC_ERR_UNTRUSTED. *summary gets {intact, events, checkpoints, signedUpTo}. */
CC_MUST_USE bool cc_audit_verify(const cc_broker *broker, json_t *kept, json_t **summary,
                                 cc_error *err);

#endif
