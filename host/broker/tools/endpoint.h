/* A sandbox's MCP endpoint: the server's side of Streamable HTTP. */
#ifndef CC_BROKER_TOOLS_ENDPOINT_H
#define CC_BROKER_TOOLS_ENDPOINT_H

#include "host/broker/api/exchange.h"

/* For exchange->sandbox, whose client has been authenticated. */
cc_handler cc_tools_answer;

/* Serves a workload's connection to mcp.sandbox.internal, until it can carry no more. */
void cc_tools_serve_inside(cc_sandbox *sandbox, cc_wire *client);

#endif
