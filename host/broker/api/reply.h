/* The server's part of a reply. A handler's is in exchange.h. */
#ifndef CC_BROKER_REPLY_H
#define CC_BROKER_REPLY_H

#include "host/broker/api/exchange.h"

/* Keeps a browser from running, or acting with the origin of, what it is shown. */
#define CC_INERT_POLICY "sandbox; default-src 'none'; frame-ancestors 'none'"

void cc_exchange_drop(cc_exchange *exchange);

unsigned cc_reply_status_of(const cc_exchange *exchange, const cc_error *cause);

/* Replaces an unsent reply with an error, in the form that the request's path calls for. */
CC_MUST_USE bool cc_reply_error(cc_exchange *exchange, const cc_error *cause, cc_error *err);

/* Sends a whole reply. It fails if there is none, or a streamed one was left unfinished. */
CC_MUST_USE bool cc_reply_flush(cc_exchange *exchange, cc_error *err);

#endif
