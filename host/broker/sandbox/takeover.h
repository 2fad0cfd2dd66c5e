/* How a sandbox passes from one broker to another (docs/cluster.md). */
#ifndef CC_BROKER_SANDBOX_TAKEOVER_H
#define CC_BROKER_SANDBOX_TAKEOVER_H

#include "host/broker/broker.h"

typedef enum {
    CC_STRAY_UNWANTED, /* No running sandbox has this launch: it is fenced, and gets DESTROY. */
    CC_STRAY_LATER,    /* A live broker has it, or the database is away: it is to dial again. */
    CC_STRAY_AWAITED,  /* This broker has taken its sandbox over, and its fleet now expects it. */
} cc_stray;

/* For a launcher that dialled in with a credential that no guest of this broker's has. No lock may
 * be held. */
cc_stray cc_takeover_meet(const cc_broker *broker, const uint8_t credential_sha256[32]);

#endif
