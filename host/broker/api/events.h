/* A running command's output and end, as the body of a Connect RPC server stream. */
#ifndef CC_BROKER_EVENTS_H
#define CC_BROKER_EVENTS_H

#include "host/broker/api/exchange.h"
#include "host/broker/sandbox/call.h"

/* Replies with the events of the started `call`, and takes it. The guest is read only as fast as
 * the client reads. */
CC_MUST_USE bool cc_reply_events(cc_exchange *exchange, cc_call *call, json_int_t pid,
                                 cc_error *err);

/* Replies with a stream that holds only its error, which is how such a call fails. */
CC_MUST_USE bool cc_reply_failed_stream(cc_exchange *exchange, cc_error *err);

#endif
