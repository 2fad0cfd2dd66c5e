/* Why a request would pass or fail, layer by layer. A pure function. */
#ifndef CC_BROKER_POLICY_EXPLAIN_H
#define CC_BROKER_POLICY_EXPLAIN_H

#include "host/broker/policy/policy.h"

/* Either `target` or `tool.name` is needed. The rest may be NULL. */
typedef struct {
    const char *target; /* A URL, or HOST[:PORT] for a connection alone. */
    const char *method;
    const char *address; /* What the name is supposed to resolve to. */
    cc_tool_use tool;
    const char *secret;
    const char *image;
} cc_question;

/* *out gets {allowed, inspected, approval, arguments?, checks: [{name, allowed, message, rule?}]}.
 */
CC_MUST_USE bool cc_policy_explain(const cc_rights *rights, const cc_question *question,
                                   json_t **out, cc_error *err);

#endif
