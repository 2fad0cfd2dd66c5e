/* Public JSON Web Keys (RFC 7517; RFC 7518, section 6). */
#ifndef CC_ATTESTATION_JWK_H
#define CC_ATTESTATION_JWK_H

#include "common/json.h"
#include "common/openssl.h"

/* The key of a set {"keys": [...]} with this `kid`, borrowed. NULL unless there is exactly one. */
json_t *cc_jwk_find(const json_t *set, const char *kid);

/* A key of another type is CC_ERR_MALFORMED. */
CC_MUST_USE bool cc_jwk_rsa(json_t *jwk, EVP_PKEY **out, cc_error *err);
CC_MUST_USE bool cc_jwk_p384(json_t *jwk, EVP_PKEY **out, cc_error *err);

#endif
