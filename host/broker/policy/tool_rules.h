/* Rules for tools, as people write them (docs/tool-rules.md). In the stored form each is an object
 * with `tool`, as SERVER/TOOL, and perhaps `arguments`, `per_minute` and `approval`. Pure
 * functions; cc_tool_rules_read() is in policy.h. */
#ifndef CC_BROKER_POLICY_TOOL_RULES_H
#define CC_BROKER_POLICY_TOOL_RULES_H

#include "host/broker/policy/policy.h"

#define CC_TOOL_PATTERN_MAX 255

/* Whether a rule can be about that SERVER/TOOL and no other. */
bool cc_tool_name_is_plain(const char *name);

/* A * stays on its side of the first slash. */
bool cc_tool_matches(const char *pattern, const char *name, bool any_case);

#endif
