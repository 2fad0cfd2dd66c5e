/* Users' secrets, sealed in the database together with their name, mode and hosts. */
#ifndef CC_BROKER_SECRETS_H
#define CC_BROKER_SECRETS_H

#include "host/broker/state/state.h"

#define CC_SECRET_NAME_MAX 128
#define CC_SECRET_VALUE_MAX ((size_t)64 << 10)
#define CC_SECRET_HOSTS_MAX 64
#define CC_SECRETS_MAX 1000

typedef struct {
    const char *name; /* That of an environment variable. */
    const char *value;
    bool release;  /* Whether an attested guest may see the value, not a placeholder. */
    json_t *hosts; /* An array of host names, or NULL. Not with `release`. */
} cc_secret_entry;

/* Descriptions, as the API gives them, never hold a value. Setting replaces the whole entry. */
CC_MUST_USE bool cc_secrets_set(const cc_state *state, const cc_secret_entry *entry,
                                json_t **description, cc_error *err);
CC_MUST_USE bool cc_secrets_describe(const cc_state *state, const char *name, json_t **description,
                                     cc_error *err);
CC_MUST_USE bool cc_secrets_list(const cc_state *state, json_t **descriptions, cc_error *err);
CC_MUST_USE bool cc_secrets_remove(const cc_state *state, const char *name, cc_error *err);

/* Sets the variable `name` in `environment` to what an attested guest may see, and says whether
 * that is the value. This is the only way in which a value leaves the database. */
CC_MUST_USE bool cc_secrets_export(const cc_state *state, const char *name, json_t *environment,
                                   bool *released, cc_error *err);

/* Whether `name` is letters, digits and underscores, not starting with a digit. */
CC_MUST_USE bool cc_variable_name_check(const char *name, cc_error *err);

#endif
