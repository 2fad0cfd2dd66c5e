/* Tenants and their users, in the database. Nothing here asks who may: routes.c does. */
#ifndef CC_BROKER_ACCESS_ACCOUNTS_H
#define CC_BROKER_ACCESS_ACCOUNTS_H

#include "host/broker/access/caller.h"
#include "host/broker/state/database.h"

#define CC_TENANTS_MAX 1000
#define CC_USERS_MAX 1000 /* In one tenant. */

const char *cc_role_name(cc_role role);
CC_MUST_USE bool cc_role_parse(const char *name, cc_role *out, cc_error *err);

/* Call those that change something in a transaction. */
CC_MUST_USE bool cc_tenant_add(cc_database *database, const char *tenant, cc_error *err);
CC_MUST_USE bool cc_tenant_describe(cc_database *database, const char *tenant, json_t **out,
                                    cc_error *err);
CC_MUST_USE bool cc_tenants_list(cc_database *database, json_t **out, cc_error *err);

/* A user who was removed is CC_ERR_NOT_FOUND. */
CC_MUST_USE bool cc_user_find(cc_database *database, const char *tenant, const char *name,
                              cc_caller *out, cc_error *err);

/* Adds the user, brings a removed one back, or changes the role. */
CC_MUST_USE bool cc_user_store(cc_database *database, const cc_caller *user, cc_error *err);

/* Also revokes the user's keys. */
CC_MUST_USE bool cc_user_remove(cc_database *database, const cc_caller *user, cc_error *err);
CC_MUST_USE bool cc_users_list(cc_database *database, const char *tenant, json_t **out,
                               cc_error *err);

/* Fails on a name that no tenant or user can have. */
CC_MUST_USE bool cc_user_make(const char *tenant, const char *name, cc_role role, cc_caller *out,
                              cc_error *err);

/* A new object, or NULL when out of memory. */
json_t *cc_user_describe(const cc_caller *user);

#endif
