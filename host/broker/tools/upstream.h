/* One MCP session with a tool server. It serves one sandbox, so that no state or credential passes
 * between two. Any thread that holds a reference may use it. */
#ifndef CC_BROKER_TOOLS_UPSTREAM_H
#define CC_BROKER_TOOLS_UPSTREAM_H

#include "host/broker/tools/transport.h"

typedef struct cc_upstream cc_upstream;

/* It contacts nothing yet. A listing of the server's tools is believed for `recheck_s`. */
CC_MUST_USE bool cc_upstream_new(const cc_tool_server *server, uint32_t recheck_s,
                                 cc_upstream **out, cc_error *err);
cc_upstream *cc_upstream_retain(cc_upstream *upstream);

/* The last one ends the session, which may take two seconds. */
void cc_upstream_release(cc_upstream *upstream);
CC_DEFINE_DROP(cc_upstream, cc_upstream_release)

const cc_tool_server *cc_upstream_server(const cc_upstream *upstream);
bool cc_upstream_is_broken(cc_upstream *upstream);

/* Opens the session, and logs that, if it is not open. Then lists the server's tools, unless a
 * recent listing had `tool` with `digest`. *offer gets that new listing (definition.h), or NULL.
 * The errand's redactor learns the secrets that the server has. */
CC_MUST_USE bool cc_upstream_prepare(cc_upstream *upstream, cc_errand *errand, const char *tool,
                                     const char *digest, json_t **offer, cc_error *err);

/* Whether a recent listing lacked the tool, or had another definition of it. */
bool cc_upstream_differs(cc_upstream *upstream, const char *tool, const char *digest);

/* Once it is prepared. If the errand is given up or runs out of time, the server is told. */
CC_MUST_USE bool cc_upstream_call(cc_upstream *upstream, cc_errand *errand, const char *tool,
                                  json_t *arguments, cc_mcp_message *response, cc_error *err);

#endif
