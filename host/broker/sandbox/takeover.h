/* How a sandbox passes from one broker to another (docs/cluster.md). No lock may be held. */
#ifndef CC_BROKER_SANDBOX_TAKEOVER_H
#define CC_BROKER_SANDBOX_TAKEOVER_H

#include "host/broker/cluster/cluster.h"

typedef enum {
    CC_STRAY_UNWANTED, /* No running sandbox has this launch: it is fenced, and gets DESTROY. */
    CC_STRAY_LATER,    /* A live broker has it, or the database is away: it is to dial again. */
    CC_STRAY_AWAITED,  /* This broker has taken its sandbox over, and its fleet now expects it. */
} cc_stray;

/* For a launcher that dialled in with a credential that no guest of this broker's has. */
cc_stray cc_takeover_meet(const cc_broker *broker, const uint8_t credential_sha256[32]);

/* In a cluster: sets *here if this broker is to answer for a sandbox, as for one that does not
 * exist, and else gives its owner. One without an owner is CC_ERR_UNAVAILABLE: ask again. By then
 * this broker has taken it if it is paused, or its launcher may have chosen one. */
CC_MUST_USE bool cc_takeover_locate(const cc_broker *broker, const char *id, bool *here,
                                    cc_cluster_member *owner, cc_error *err);

#endif
