/* The threads that look after a broker's share of the fleet: they move its sandboxes off the hosts
 * that are being drained, report lost hosts, and clear ended jobs away. */
#ifndef CC_BROKER_SANDBOX_STEWARD_H
#define CC_BROKER_SANDBOX_STEWARD_H

#include "host/broker/broker.h"

typedef struct cc_steward cc_steward;

/* While the registry is open. Without Nomad, *out stays NULL. */
CC_MUST_USE bool cc_steward_start(const cc_broker *broker, cc_steward **out, cc_error *err);

/* Waits for the moves that are under way. */
void cc_steward_free(cc_steward *steward);
CC_DEFINE_DROP(cc_steward, cc_steward_free)

#endif
