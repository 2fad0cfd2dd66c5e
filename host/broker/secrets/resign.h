/* Signing anew a request that a guest signed with a placeholder for AWS keys. Pure functions. */
#ifndef CC_BROKER_SECRETS_RESIGN_H
#define CC_BROKER_SECRETS_RESIGN_H

#include "host/broker/secrets/sigv4.h"

/* Refuses, with a message for the agent, a request that has another credential or cannot be signed.
 */
CC_MUST_USE bool cc_resign_check(const char *placeholder, const cc_sigv4_request *request,
                                 cc_error *err);

/* `sigv4` is the secret's setting, `value` is as aws_key.h reads it, and *headers as
 * cc_grants_sign() gives it. */
CC_MUST_USE bool cc_resign(const json_t *sigv4, const char *value, const cc_sigv4_request *request,
                           time_t now, json_t **headers, cc_error *err);

#endif
