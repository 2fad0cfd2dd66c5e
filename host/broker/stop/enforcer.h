/* Ends this broker's running sandboxes that a stop has found, whichever broker recorded it. */
#ifndef CC_BROKER_STOP_ENFORCER_H
#define CC_BROKER_STOP_ENFORCER_H

#include "host/broker/broker.h"

typedef struct cc_enforcer cc_enforcer;

/* Does so once, without waiting for them to be gone. */
CC_MUST_USE bool cc_stops_enforce(const cc_broker *broker, cc_error *err);

/* Starts a thread that does so five times a second. The registry is open until it is freed. */
CC_MUST_USE bool cc_enforcer_start(const cc_broker *broker, cc_enforcer **out, cc_error *err);
void cc_enforcer_free(cc_enforcer *enforcer);
CC_DEFINE_DROP(cc_enforcer, cc_enforcer_free)

#endif
