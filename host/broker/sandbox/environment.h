/* The one place where secrets go to a guest. */
#ifndef CC_BROKER_ENVIRONMENT_H
#define CC_BROKER_ENVIRONMENT_H

#include "host/broker/sandbox/sandbox.h"

/* `CC_AUTO(cc_environment) environment = {0};` */
typedef struct {
    json_t *variables;
    json_t *secrets; /* An array of {name, released}. */
} cc_environment;

void cc_environment_drop(cc_environment *environment);

/* Judges, mints and logs what an attested sandbox is to have. It asks nothing of the guest. */
CC_MUST_USE bool cc_environment_gather(cc_sandbox *sandbox, bool restored, cc_environment *out,
                                       cc_error *err);

/* Gives that to its supervisor, which must be running. `client` is as for a cc_call. */
CC_MUST_USE bool cc_environment_send(cc_sandbox *sandbox, const cc_environment *environment,
                                     int client, cc_error *err);

/* Grants the secrets that were asked for, so that a misspelt name costs no boot. */
CC_MUST_USE bool cc_environment_admit(cc_sandbox *sandbox, cc_error *err);

#endif
