/* Carries one HTTP exchange between a client and an upstream server, in both directions at once,
 * holding at most one read of each. Both heads are rebuilt from parsed fields and both bodies are
 * framed anew, so neither side chooses where the other sees a message end. */
#ifndef CC_BROKER_HTTP_RELAY_H
#define CC_BROKER_HTTP_RELAY_H

#include "host/broker/http/body.h"

/* Consumes from `in`, and appends to `out` what is sent in its place. It is called again, once that
 * is sent, until `in` is empty and it appends nothing. `last` says that no input will follow,
 * and the final call is always one with no input. */
typedef bool cc_relay_filter(void *context, cc_bytes *in, bool last, cc_buffer *out, cc_error *err);

/* Called about once a second. Failing cuts the connection. */
typedef bool cc_relay_tick(void *context, cc_error *err);

typedef struct cc_relay cc_relay;
struct cc_relay {
    cc_wire *client;
    cc_wire *upstream;
    cc_http_head *request; /* As received, then edited. The relay removes its hop fields. */
    cc_http_body *body;    /* The request's, not yet read. */
    int64_t silence_ms;    /* It fails when nothing has moved either way for this long. */

    /* Optional. Sees the final response's head, or a 101, before the client does. It may edit it,
     * set `filter`, or fail. */
    bool (*on_response)(cc_relay *relay, cc_http_head *response, cc_error *err);
    cc_relay_filter *filter; /* For the response's content; after a 101, for the raw bytes. */
    bool filter_keeps_length;
    cc_relay_tick *tick; /* Optional. */
    void *context;
    cc_wire *source; /* Optional: where the request's body is, if not with the client. */
    /* It reads the response to its end, also if the client goes away. A callback may clear it. */
    bool outlasts_client;

    /* Results, also after a failure. */
    unsigned status; /* 0 while the client has been sent no response, and may be sent an error. */
    bool client_reusable;
    bool upstream_reusable;
};

/* Answers `Expect: 100-continue` itself. A WebSocket upgrade that both sides agree on is carried
 * until either closes; any other upgrade is not passed on. */
CC_MUST_USE bool cc_relay_run(cc_relay *relay, cc_error *err);

/* Copies raw bytes both ways, those pending first, until both sides have finished. It needs no
 * request or body. */
CC_MUST_USE bool cc_relay_tunnel(cc_relay *relay, cc_error *err);

#endif
