/* One HTTP request and its reply, as a route's handler sees them. */
#ifndef CC_BROKER_EXCHANGE_H
#define CC_BROKER_EXCHANGE_H

#include <microhttpd.h>

#include "host/broker/sandbox/registry.h"

/* What all requests share. */
typedef struct {
    const cc_broker *broker;
    cc_registry *registry;
    const char *default_tee; /* May be NULL. */
} cc_api;

typedef struct {
    const cc_api *api;
    struct MHD_Connection *connection;
    int client;            /* Its socket, only for noticing a hang-up. */
    cc_sandbox **attached; /* The sandbox that ends with this connection, if any. */
    const char *name;      /* The part of the path that the route's * matched. */
    cc_bytes body;

    unsigned status;
    struct MHD_Response *response;
} cc_exchange;

/* Sets a reply and returns true, or fails and leaves the error reply to the server. */
typedef bool cc_handler(cc_exchange *exchange, cc_error *err);

/* NULL if it is absent. */
const char *cc_exchange_header(const cc_exchange *exchange, const char *name);

CC_MUST_USE bool cc_exchange_json(const cc_exchange *exchange, json_t **out, cc_error *err);

/* Each takes `response` or `json`; NULL is a failed allocation. `type` may be NULL. */
CC_MUST_USE bool cc_reply(cc_exchange *exchange, unsigned status, const char *type,
                          struct MHD_Response *response, cc_error *err);
CC_MUST_USE bool cc_reply_bytes(cc_exchange *exchange, unsigned status, const char *type,
                                cc_buffer *body, cc_error *err);
CC_MUST_USE bool cc_reply_json(cc_exchange *exchange, unsigned status, json_t *json, cc_error *err);
CC_MUST_USE bool cc_reply_nothing(cc_exchange *exchange, cc_error *err);

/* An error as its HTTP status, and as Connect RPC names it. */
unsigned cc_http_status(cc_code code);
json_t *cc_connect_error(const cc_error *cause);

#endif
