/* The policies that a tenant's admins keep. Any thread may use it. */
#ifndef CC_BROKER_POLICY_STORE_H
#define CC_BROKER_POLICY_STORE_H

#include "host/broker/policy/rights.h"

#define CC_POLICIES_MAX 10000 /* In a tenant. */

typedef struct {
    const char *tenant;
    cc_layer layer;
    const char *name; /* Of the user, image or sandbox; "" for the tenant. */
} cc_policy_key;

/* *out is NULL if there is none. */
CC_MUST_USE bool cc_policy_get(cc_database *database, const cc_policy_key *key, json_t **out,
                               cc_error *err);

/* `document` is in the stored form (document.h), or NULL to remove it. */
CC_MUST_USE bool cc_policy_put(cc_database *database, const cc_policy_key *key,
                               const json_t *document, cc_error *err);

/* An array of {scope, name}, without those of sandboxes. */
CC_MUST_USE bool cc_policy_list(cc_database *database, const char *tenant, json_t **out,
                                cc_error *err);

#endif
