/* What `docker login` left for a registry. */
#ifndef CC_IMAGE_CREDENTIALS_H
#define CC_IMAGE_CREDENTIALS_H

#include "common/buffer.h"

/* `CC_AUTO(cc_registry_login) login = {0};` is anonymous. */
typedef struct {
    cc_buffer pair;           /* USER:PASSWORD */
    cc_buffer identity_token; /* An OAuth refresh token, which comes before the pair. */
} cc_registry_login;

void cc_registry_login_drop(cc_registry_login *login);

/* Reads config.json in $DOCKER_CONFIG or ~/.docker, and asks the helper that it names, if any.
 * Finding nothing is not an error. */
CC_MUST_USE bool cc_registry_login_find(const char *host, cc_registry_login *login, cc_error *err);

#endif
