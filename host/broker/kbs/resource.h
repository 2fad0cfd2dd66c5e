/* Giving a secret to an attested VM. */
#ifndef CC_BROKER_KBS_RESOURCE_H
#define CC_BROKER_KBS_RESOURCE_H

#include "host/broker/state/state.h"

typedef struct {
    const char *tenant, *owner, *name;
} cc_kbs_path;

/* Checks the secret's terms, demands and budget, audits, and encrypts the value to the session's
 * key. A secret that is not for the KBS is CC_ERR_NOT_FOUND, like one that does not exist. */
CC_MUST_USE bool cc_kbs_release(const cc_state *state, const json_t *session,
                                const cc_kbs_path *path, json_t **jwe, cc_error *err);

#endif
