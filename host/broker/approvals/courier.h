/* Delivers queued messages to webhooks, signed as Standard Webhooks 1.0 says, and tries again.
 * Each webhook has a thread while it has messages that are due. Private to this folder. */
#ifndef CC_BROKER_APPROVALS_COURIER_H
#define CC_BROKER_APPROVALS_COURIER_H

#include "host/broker/broker.h"

typedef struct cc_courier cc_courier;

/* Free *out also after a failure. */
CC_MUST_USE bool cc_courier_new(const cc_broker *broker, cc_courier **out, cc_error *err);

/* Waits for the attempts that are under way. */
void cc_courier_free(cc_courier *courier);

/* Starts on what is due, and does not wait. One thread calls it. */
CC_MUST_USE bool cc_courier_dispatch(cc_courier *courier, cc_error *err);

#endif
