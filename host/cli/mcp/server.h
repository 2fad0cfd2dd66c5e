/* MCP over standard input and output (docs/mcp.md). */
#ifndef CC_HOST_CLI_MCP_SERVER_H
#define CC_HOST_CLI_MCP_SERVER_H

#include "host/cli/mcp/call.h"

/* Serves until the input ends. Whatever else this process or a child prints goes to standard error.
 * If a call is then stuck, it ends the process rather than return with that thread running. */
CC_MUST_USE bool cc_mcp_serve(cc_owned *owned, const char *instructions, cc_error *err);

#endif
