/* Signed JSON Web Tokens, through libjose. */
#ifndef CC_BROKER_SECRETS_JWT_H
#define CC_BROKER_SECRETS_JWT_H

#include "common/json.h"

/* Appends the compact form. */
CC_MUST_USE bool cc_jwt_sign(const json_t *jwk, const char *algorithm, const json_t *claims,
                             cc_buffer *out, cc_error *err);

#endif
