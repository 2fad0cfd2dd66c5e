/* What a server said, made fit to pass on: redacted, capped, and marked as untrusted. No I/O. */
#ifndef CC_BROKER_TOOLS_RESULT_H
#define CC_BROKER_TOOLS_RESULT_H

#include "common/mcp.h"
#include "host/broker/egress/redact.h"

#define CC_TOOL_META "cc-sandbox/" /* Begins our keys in a `_meta`. */

/* *out gets a copy of `value`, or `value` itself, with no secret in its strings and keys. */
CC_MUST_USE bool cc_tool_mask(cc_redactor *redactor, json_t *value, json_t **out, cc_error *err);

typedef struct {
    const char *source; /* SERVER/TOOL. */
    size_t max;         /* Bytes of JSON, less what the gateway adds. */
    bool fence;         /* Also mark it in the content, where a model sees it. */
} cc_result_terms;

/* From a server's response to tools/call, be it an error, to the result that the client gets. */
CC_MUST_USE bool cc_tool_result(const cc_mcp_message *response, const cc_result_terms *terms,
                                cc_redactor *redactor, json_t **out, cc_error *err);

/* From the params of a server's progress notification to {progress, total, message}. *out is NULL
 * if it makes no sense. */
CC_MUST_USE bool cc_tool_progress(json_t *params, cc_redactor *redactor, json_t **out,
                                  cc_error *err);

/* A new result in the gateway's own words, or NULL when out of memory. */
json_t *cc_tool_failure(const char *outcome, const char *text);

#endif
