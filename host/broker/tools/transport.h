/* How messages reach a tool server and come back. Any number of threads may use one at once. */
#ifndef CC_BROKER_TOOLS_TRANSPORT_H
#define CC_BROKER_TOOLS_TRANSPORT_H

#include <stdatomic.h>

#include "common/mcp.h"
#include "host/broker/sandbox/sandbox.h"
#include "host/broker/tools/credential.h"

/* One thread's business with a server. */
typedef struct {
    cc_tool_credential *credential; /* It also says who asks. */
    cc_deadline deadline;
    const char *traceparent; /* Or NULL. */

    /* A stdio server's sandbox is placed like `sandbox`. If that is NULL, an admin asks: then it
     * is placed as `placement` says, and `local` is the admin's. */
    cc_sandbox *sandbox;
    json_t *placement;
    bool local;

    /* Failing in one gives the request up. `tick` is called several times a second while it waits.
     * Either may be NULL. */
    bool (*tick)(void *context, cc_error *err);
    bool (*progress)(void *context, json_t *params, cc_error *err);
    void *context;

    /* After a failure. */
    bool sent;      /* The server may have acted on the last request. */
    bool abandoned; /* One of the two above failed, so the server is not to blame. */
    bool outdated;  /* The session was over before the request came, and a new one may do. */
} cc_errand;

/* Ticks, and looks at the deadline. */
CC_MUST_USE bool cc_errand_check(cc_errand *errand, cc_error *err);
CC_MUST_USE bool cc_errand_report(cc_errand *errand, json_t *progress, cc_error *err);

typedef struct cc_transport cc_transport;
struct cc_transport {
    /* Sends a request and waits for its response. With `response` NULL, sends any other message. */
    bool (*exchange)(cc_transport *transport, const json_t *message, cc_errand *errand,
                     cc_mcp_message *response, cc_error *err);
    void (*free)(cc_transport *transport);

    const char *version;      /* NULL until `initialize` is answered, and no other thread comes. */
    const char *sandbox;      /* The id of a stdio server's, */
    json_t *hidden;           /* and the values of its secrets. */
    atomic_bool broken;       /* The session is over. */
    atomic_bool list_changed; /* The server said so. */
};

/* `server` must outlive the result. The second makes a sandbox, which ends with the transport. */
CC_MUST_USE bool cc_transport_http(const cc_broker *broker, const cc_tool_server *server,
                                   cc_transport **out, cc_error *err);
CC_MUST_USE bool cc_transport_stdio(const cc_tool_server *server, cc_errand *errand,
                                    cc_transport **out, cc_error *err);

/* cc_mcp_parse(), after U+FFFD has taken the place of the escapes that jansson refuses, NUL and
 * half a surrogate pair. A tool that reads a file or cuts a string may well return them. */
CC_MUST_USE bool cc_transport_parse(cc_buffer *text, cc_mcp_message *out, cc_error *err);

/* Sees to what a server says unasked. Returns a new reply for it to be sent, or NULL. */
json_t *cc_transport_hear(cc_transport *transport, const cc_mcp_message *message);

/* Whether a message answers the request with that id, or reports its progress. */
bool cc_transport_answers(const cc_mcp_message *message, json_int_t id);
bool cc_transport_reports(const cc_mcp_message *message, json_int_t id);

#endif
