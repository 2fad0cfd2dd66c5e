/* A tool as its server defines it, and as a client is shown it. No I/O. */
#ifndef CC_BROKER_TOOLS_DEFINITION_H
#define CC_BROKER_TOOLS_DEFINITION_H

#include "host/broker/tools/schema.h"
#include "host/broker/tools/server.h"

#define CC_TOOLS_MAX 256       /* Of one server. */
#define CC_TOOL_NAME_MAX 94    /* With the server's, it makes the 128 that MCP advises. */
#define CC_TOOL_DIGEST_SIZE 65 /* SHA-256 in hex, of the compact JSON with sorted keys. */

typedef struct {
    char server[CC_TOOL_SERVER_NAME_MAX + 1];
    char tool[CC_TOOL_NAME_MAX + 1];
    char full[CC_TOOL_SERVER_NAME_MAX + CC_TOOL_NAME_MAX + 2]; /* SERVER/TOOL. */
} cc_tool_name;

/* From SERVER__TOOL, which is what a client sees, since models' APIs allow no slash in a name. */
bool cc_tool_name_parse(const char *shown, cc_tool_name *out);

/* Adds one item of a server's tools/list to the object `offer`, as NAME: {digest, definition}. */
CC_MUST_USE bool cc_tool_offer_add(json_t *offer, json_t *definition, cc_error *err);

/* Compiles its inputSchema. It fails for a tool that the gateway cannot carry, and says why. */
CC_MUST_USE bool cc_tool_compile(json_t *definition, cc_schema **out, cc_error *err);

/* A new object for a client's tools/list, or NULL when out of memory. */
json_t *cc_tool_present(const char *server, json_t *definition);

#endif
