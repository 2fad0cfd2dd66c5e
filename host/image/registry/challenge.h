/* A registry's WWW-Authenticate header (RFC 9110, section 11.6.1). */
#ifndef CC_IMAGE_CHALLENGE_H
#define CC_IMAGE_CHALLENGE_H

#include "common/error.h"

typedef struct {
    bool is_bearer; /* Otherwise Basic. */
    char realm[1024];
    char service[1024];
} cc_registry_challenge;

/* Reads the first challenge, which must be Bearer or Basic. */
CC_MUST_USE bool cc_registry_challenge_parse(const char *header, cc_registry_challenge *out,
                                             cc_error *err);

#endif
