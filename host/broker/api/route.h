/* How a part of the broker offers routes: a table that ends with an empty entry. */
#ifndef CC_BROKER_ROUTE_H
#define CC_BROKER_ROUTE_H

#include "host/broker/api/exchange.h"

/* Who may call a route. The server checks it before the handler runs or a body is read. */
typedef enum {
    CC_ACCESS_LOCAL, /* The broker's own Unix user, on its socket. */
    CC_ACCESS_OPERATOR,
    CC_ACCESS_ADMIN,
    CC_ACCESS_MEMBER,
    /* A call into the sandbox that E2b-Sandbox-Id or the Host names, with that sandbox's access
     * token, or from a caller who may use it. The server sets exchange->sandbox. */
    CC_ACCESS_SANDBOX,
    /* The same, unless the query has a `signature`. Then there is no caller and no sandbox: the
     * handler checks the signature, against exchange->sandbox_id if that is not empty. */
    CC_ACCESS_SIGNED,
    /* No caller: the handler asks for a proof of its own, or gives nothing away. Its body is always
     * streamed. */
    CC_ACCESS_ANYONE,
} cc_access;

typedef enum {
    CC_BODY_BUFFERED, /* In exchange->body, up to CC_BODY_MAX. */
    CC_BODY_STREAMED, /* The handler reads it. */
} cc_body_mode;

typedef struct {
    const char *method;
    const char *pattern; /* Each * is one segment, which is then percent-decoded. */
    cc_handler *handler;
    cc_access access;
    cc_body_mode body;
} cc_route;

extern const cc_route cc_access_routes[], cc_audit_routes[], cc_envd_routes[], cc_host_routes[],
    cc_image_routes[], cc_kbs_routes[], cc_policy_routes[], cc_receipt_routes[],
    cc_release_routes[], cc_sandbox_routes[], cc_secret_routes[], cc_snapshot_routes[],
    cc_system_routes[], cc_timed_grant_routes[];

extern const cc_route cc_mcp_routes[], cc_tool_routes[];

extern const cc_route cc_approval_routes[];
extern const cc_route cc_cluster_routes[];

extern const cc_route cc_console_routes[], cc_stop_routes[];

/* What a request gets, whatever its path, when it names a sandbox and a port other than envd's. */
extern const cc_route cc_port_route;

#endif
