/* Timed grants: allow rules that a user's or a sandbox's layer has until a set time. Nothing has to
 * run at that time, since cc_rights_load() reads only those that have not lapsed.
 * Any thread may use it. */
#ifndef CC_BROKER_POLICY_TIMED_H
#define CC_BROKER_POLICY_TIMED_H

#include "host/broker/policy/store.h"

#define CC_TIMED_GRANT_MAX_S (24 * 3600)
#define CC_TIMED_GRANTS_MAX 16 /* For one user, or one sandbox. */
#define CC_TIMED_REASON_MAX 500
#define CC_TIMED_ID_SIZE 17

typedef struct {
    const cc_subject *subject; /* Its sandbox's layer is widened if it has one, else its user's. */
    json_t *hosts;             /* Allow rules as they are written. One of the two may be NULL. */
    json_t *tools;
    int64_t life_ms;
    const char *reason;
    const char *granted_by;
    bool by_operator; /* As in cc_policy_request. */
} cc_timed_grant;

/* A grant is described as {id, scope, name, user, allow, tools, reason, grantedBy, createdAt,
 * expiresAt}. One that names a host or a tool which another layer never allows is refused. */
CC_MUST_USE bool cc_timed_grant_add(cc_database *database, const cc_timed_grant *grant,
                                    json_t **out, cc_error *err);

/* Those that have not lapsed, of one user and their sandboxes; with `user` NULL, of all. */
CC_MUST_USE bool cc_timed_grants_list(cc_database *database, const char *tenant, const char *user,
                                      json_t **out, cc_error *err);

/* Ends one of those now, and describes it. Any other is CC_ERR_NOT_FOUND. */
CC_MUST_USE bool cc_timed_grant_revoke(cc_database *database, const char *tenant, const char *user,
                                       const char *id, json_t **out, cc_error *err);

#endif
