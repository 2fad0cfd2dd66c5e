/* The messages of the Model Context Protocol: JSON-RPC 2.0, without batches. No I/O. */
#ifndef CC_COMMON_MCP_H
#define CC_COMMON_MCP_H

#include "common/json.h"

#define CC_MCP_VERSION "2025-11-25" /* The latest that we speak. */
#define CC_MCP_ID_MAX 256           /* Bytes, of an id or a progress token that is a string. */

/* JSON-RPC 2.0, section 5.1. */
enum {
    CC_MCP_PARSE_ERROR = -32700,
    CC_MCP_INVALID_REQUEST = -32600,
    CC_MCP_NO_SUCH_METHOD = -32601,
    CC_MCP_INVALID_PARAMS = -32602,
    CC_MCP_INTERNAL_ERROR = -32603,
};

typedef enum {
    CC_MCP_REQUEST,
    CC_MCP_NOTIFICATION,
    CC_MCP_RESPONSE,
} cc_mcp_kind;

/* `CC_AUTO(cc_mcp_message) message = {0};` The members borrow from `root`, and are NULL where the
 * message has none. */
typedef struct {
    json_t *root;
    cc_mcp_kind kind;
    json_t *id; /* A string or an integer. Only an error may answer without one. */
    const char *method;
    json_t *params; /* These three are objects. A response has one of the last two. */
    json_t *result;
    json_t *error;
} cc_mcp_message;

/* Leaves it empty. */
void cc_mcp_message_drop(cc_mcp_message *message);

/* What is not JSON is CC_ERR_MALFORMED; JSON that is not one message, CC_ERR_USAGE. */
CC_MUST_USE bool cc_mcp_parse(cc_bytes text, cc_mcp_message *out, cc_error *err);

/* Whether it is a request or a notification of that method. */
bool cc_mcp_is(const cc_mcp_message *message, const char *method);

/* The progress token of a request, borrowed; or NULL. */
json_t *cc_mcp_progress_token(const cc_mcp_message *request);

/* Each returns a new message, or NULL when out of memory, and takes `params` or `result`. `params`
 * may be NULL, and so may an error's `id`. */
json_t *cc_mcp_request(json_int_t id, const char *method, json_t *params);
json_t *cc_mcp_notification(const char *method, json_t *params);
json_t *cc_mcp_result(json_t *id, json_t *result);
json_t *cc_mcp_error(json_t *id, int code, const char *text);

/* A new result of tools/call that holds one text. */
json_t *cc_mcp_tool_text(const char *text, bool is_error);

/* Our own copy of the protocol version's name if we speak it, else NULL. `version` may be NULL. */
const char *cc_mcp_version(const char *version);

/* A new result for an `initialize` request, for a server that has only tools. */
json_t *cc_mcp_welcome(const cc_mcp_message *request, const char *name, const char *instructions);

/* The stdio transport. Takes a line from the front of `in` if all of it is there, and says so. */
bool cc_mcp_take_line(cc_bytes *in, cc_bytes *line);
CC_MUST_USE bool cc_mcp_append_line(cc_buffer *out, const json_t *message, cc_error *err);

#endif
