/* The chain of audit records in the database: adding to it, and checking it. */
#ifndef CC_BROKER_AUDIT_CHAIN_H
#define CC_BROKER_AUDIT_CHAIN_H

#include "common/hash_chain.h"
#include "host/broker/state/database.h"

#define CC_AUDIT_VERSION 1

/* A place in the chain. {0} is the one before the first event. */
typedef struct {
    int64_t event_id;
    char hash[CC_CHAIN_HASH_SIZE];
} cc_chain_link;

/* Within a transaction. Gives `record` its version, event_id and time_ms. */
CC_MUST_USE bool cc_chain_append(cc_database *database, json_t *record, cc_error *err);

CC_MUST_USE bool cc_chain_head(cc_database *database, cc_chain_link *out, cc_error *err);

/* Moves *link up to the event `last`, checking each record's hash and index entries on the way.
 * The first one that is wrong or missing is CC_ERR_UNTRUSTED. It holds no lock for long. */
CC_MUST_USE bool cc_chain_walk(cc_database *database, cc_chain_link *link, int64_t last,
                               cc_error *err);

#endif
