/* Reads from one repository of a registry (the OCI distribution specification), logging in when it
 * asks. Credentials go only to the registry and to the token service that it names. */
#ifndef CC_IMAGE_REGISTRY_SESSION_H
#define CC_IMAGE_REGISTRY_SESSION_H

#include "host/image/registry/credentials.h"
#include "host/image/registry/reference.h"
#include "host/image/registry/transfer.h"

/* The caller fills the first part. `CC_AUTO(cc_registry_session) session = {0};` */
typedef struct {
    cc_reference reference;
    const char *ca_file;
    bool plain_http;         /* Also chosen for a registry on loopback that has no TLS. */
    cc_registry_login login; /* If empty, Docker's is looked up when one is needed. */

    CURL *curl;
    bool has_answered;
    cc_buffer authorization;
} cc_registry_session;

void cc_registry_session_drop(cc_registry_session *session);

/* Gets /v2/REPOSITORY/KIND/NAME. A failure that may pass is CC_ERR_UNAVAILABLE. */
CC_MUST_USE bool cc_registry_session_get(cc_registry_session *session, const char *kind,
                                         const char *name, cc_transfer_sink *sink, void *context,
                                         cc_error *err);

#endif
