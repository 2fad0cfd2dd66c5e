/* API keys: "e2b_" and 40 hex digits, of which the database has only a digest. */
#ifndef CC_BROKER_ACCESS_KEYS_H
#define CC_BROKER_ACCESS_KEYS_H

#include "host/broker/access/caller.h"
#include "host/broker/state/database.h"

#define CC_KEYS_MAX 100 /* For one user. */
#define CC_KEY_LABEL_MAX 100

/* Call it in a transaction. *out is the key's description, and this once its `key`. `expires_at`
 * is 0 for never. It is an approver key if user->approver is set. */
CC_MUST_USE bool cc_keys_create(cc_database *database, const cc_caller *user, const char *label,
                                time_t expires_at, json_t **out, cc_error *err);

/* Whose it is. One that is unknown, revoked or expired is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_keys_check(cc_database *database, const char *key, cc_caller *out,
                               cc_error *err);

/* The same by its id, for something that must last no longer than the key. */
CC_MUST_USE bool cc_keys_check_id(cc_database *database, const char *id, cc_caller *out,
                                  cc_error *err);

/* In a transaction: that the caller's key, if there is one, still holds. So nothing that a key
 * began, such as making another, comes after its revocation. */
CC_MUST_USE bool cc_keys_confirm(cc_database *database, const cc_caller *caller, cc_error *err);

/* The descriptions of a user's keys; with `user` NULL, of the tenant's. */
CC_MUST_USE bool cc_keys_list(cc_database *database, const char *tenant, const char *user,
                              json_t **out, cc_error *err);

CC_MUST_USE bool cc_keys_owner(cc_database *database, const char *id, cc_caller *out,
                               cc_error *err);
CC_MUST_USE bool cc_keys_revoke(cc_database *database, const char *id, cc_error *err);

/* Whether something of a key's form occurs in `text`. */
bool cc_keys_occur_in(const char *text);

#endif
