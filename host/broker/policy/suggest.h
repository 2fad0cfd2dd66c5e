/* The rules that a sandbox lacked, from its denials in the audit log. */
#ifndef CC_BROKER_POLICY_SUGGEST_H
#define CC_BROKER_POLICY_SUGGEST_H

#include "host/broker/audit/search.h"

/* `whose` has the tenant, and perhaps a user and a sandbox. Without a sandbox it takes the latest
 * that lacked a rule. *out gets {sandbox, denials, policy, withheld}: rules for addresses that are
 * not public are in the last, and not in the policy. It reads the latest CC_AUDIT_PAGE_MAX denials.
 */
CC_MUST_USE bool cc_policy_suggest(cc_database *database, cc_audit_filter whose, json_t **out,
                                   cc_error *err);

#endif
