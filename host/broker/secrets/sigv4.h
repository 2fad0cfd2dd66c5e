/* AWS Signature Version 4, in the Authorization header. No I/O. */
#ifndef CC_BROKER_SECRETS_SIGV4_H
#define CC_BROKER_SECRETS_SIGV4_H

#include <time.h>

#include "common/json.h"

#define CC_SIGV4_HEADERS_MAX 128
#define CC_SIGV4_BODY_MAX ((size_t)1 << 20)

typedef struct {
    const char *name;
    const char *value;
} cc_sigv4_header;

typedef struct {
    const char *method;
    const char *target;             /* The path and query, exactly as they are sent. */
    const cc_sigv4_header *headers; /* Host is among them. */
    size_t header_count;
    cc_bytes body; /* Read only if there is no x-amz-content-sha256 header. */
} cc_sigv4_request;

typedef struct {
    const char *access_key;
    const char *secret_key;
    const char *session_token; /* May be NULL. */
    const char *region;
    const char *service;
} cc_sigv4_key;

/* Signs all of the request's headers. *headers gets an object of those to send with them:
 * authorization, x-amz-date, and where needed x-amz-security-token and x-amz-content-sha256. */
CC_MUST_USE bool cc_sigv4_sign(const cc_sigv4_key *key, const cc_sigv4_request *request, time_t now,
                               json_t **headers, cc_error *err);

/* Whether signing needs `body`. If so, a proxy collects up to CC_SIGV4_BODY_MAX bytes first, and
 * refuses more. Otherwise, as with S3, the body streams. */
bool cc_sigv4_needs_body(const cc_sigv4_request *request);

/* The value of the first header of that name, in any case, or NULL. */
const char *cc_sigv4_header_value(const cc_sigv4_request *request, const char *name);

#endif
