/* The one place where secrets go to a guest. */
#ifndef CC_BROKER_ENVIRONMENT_H
#define CC_BROKER_ENVIRONMENT_H

#include "host/broker/sandbox/sandbox.h"

/* Gives an attested sandbox its variables and secrets. *outcome gets an array of
 * {name, released}. `client` is as for a cc_call. */
CC_MUST_USE bool cc_environment_deliver(const cc_broker *broker, cc_sandbox *sandbox, int client,
                                        json_t **outcome, cc_error *err);

/* Grants the secrets that were asked for, so that a misspelt name costs no boot. */
CC_MUST_USE bool cc_environment_admit(cc_sandbox *sandbox, cc_error *err);

#endif
