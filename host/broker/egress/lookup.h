/* A guest's name server. Every name gets a made-up address and no query is passed on, so a lookup
 * carries nothing out of the sandbox. */
#ifndef CC_BROKER_EGRESS_LOOKUP_H
#define CC_BROKER_EGRESS_LOOKUP_H

#include "host/broker/egress/session.h"

/* Names that a guest may look up in a minute. Each is logged once in that minute, and more fail. */
#define CC_LOOKUPS_PER_MINUTE 600

/* `CC_AUTO(cc_lookups) lookups = {0};` It belongs to one thread. */
typedef struct {
    json_t *recent; /* This minute's names, each with its address, or 0 if it has none. */
    cc_deadline minute;
    bool exceeded;
} cc_lookups;

void cc_lookups_drop(cc_lookups *lookups);

/* Appends the reply. What is not a query fails, and gets none. */
CC_MUST_USE bool cc_lookups_answer(cc_lookups *lookups, const cc_egress_session *session,
                                   cc_bytes message, cc_buffer *reply, cc_error *err);

#endif
