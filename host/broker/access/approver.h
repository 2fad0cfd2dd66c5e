/* Approver keys: what a person holds, and an agent never does (docs/approvals.md). */
#ifndef CC_BROKER_ACCESS_APPROVER_H
#define CC_BROKER_ACCESS_APPROVER_H

#include "common/error.h"
#include "host/broker/access/caller.h"

/* Fails unless the caller is a person: the broker's own user, or an approver key. `deed` completes
 * "only ... may", as "decide an approval" does. The role is the caller's to check. */
CC_MUST_USE bool cc_approver_check(const cc_caller *caller, const char *deed, cc_error *err);

/* Fails if the caller has an approver key. */
CC_MUST_USE bool cc_approver_refuse(const cc_caller *caller, cc_error *err);

/* The same, unless the route is one of the few that such a key is for. */
CC_MUST_USE bool cc_approver_check_route(const cc_caller *caller, const char *method,
                                         const char *pattern, cc_error *err);

#endif
