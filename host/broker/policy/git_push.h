/* Which refs a push would change: the commands at the start of a git-receive-pack request, as
 * gitprotocol-pack(5) has them. A pure function. */
#ifndef CC_BROKER_POLICY_GIT_PUSH_H
#define CC_BROKER_POLICY_GIT_PUSH_H

#include "common/json.h"

/* *refs gets an array of their full names, or NULL if `start` ends before the commands do. */
CC_MUST_USE bool cc_git_push_refs(cc_bytes start, json_t **refs, cc_error *err);

/* For a person, of a whole request: {"refs": [{ref, change, from, to}], "options": [...]}, where a
 * change is create, update or delete. */
CC_MUST_USE bool cc_git_push_describe(cc_bytes request, json_t **out, cc_error *err);

#endif
