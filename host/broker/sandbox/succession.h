/* In a cluster: the threads that find owners for the sandboxes of dead brokers, and that make this
 * broker let go of its own once it has lost its lease. */
#ifndef CC_BROKER_SANDBOX_SUCCESSION_H
#define CC_BROKER_SANDBOX_SUCCESSION_H

#include "host/broker/broker.h"

typedef struct cc_succession cc_succession;

/* Sets *out also on failure. */
CC_MUST_USE bool cc_succession_start(const cc_broker *broker, cc_succession **out, cc_error *err);
void cc_succession_free(cc_succession *succession);

/* Whether another broker is alive, or may be. */
bool cc_succession_has_successor(const cc_broker *broker);

/* For a closed registry: gives the changes under way time to finish, lets go of every sandbox, and
 * leaves the cluster. */
void cc_succession_hand_over(const cc_broker *broker);

#endif
