/* The reply to a client's request. It is plain JSON, and becomes a stream of events as soon as
 * there is something to say before the response. A client that leaves or does not read holds
 * nothing up. */
#ifndef CC_BROKER_TOOLS_OUTLET_H
#define CC_BROKER_TOOLS_OUTLET_H

#include "common/mcp.h"
#include "host/broker/api/exchange.h"

typedef struct {
    cc_exchange *exchange;
    json_t *token; /* For progress, or NULL. It is borrowed. */
    bool may_stream;
    bool streaming;
    bool lost;
    double progress; /* The last that was sent, if `has_waited`. */
    bool has_waited;
    cc_deadline next_sign;
} cc_outlet;

cc_outlet cc_outlet_new(cc_exchange *exchange, const cc_mcp_message *request);

/* Passes on a server's {progress, total, message}, which it takes. */
void cc_outlet_progress(cc_outlet *outlet, json_t *params);

/* Call it often: it gives a sign of life every few seconds. With `waits_for`, which is the id of an
 * approval, the signs are progress notifications, and the first goes at once. */
void cc_outlet_tick(cc_outlet *outlet, const char *waits_for);

bool cc_outlet_is_deserted(const cc_outlet *outlet);

/* Takes `response`. The second is for a request that was cancelled, which gets none. */
CC_MUST_USE bool cc_outlet_respond(cc_outlet *outlet, json_t *response, cc_error *err);
CC_MUST_USE bool cc_outlet_close(cc_outlet *outlet, cc_error *err);

#endif
