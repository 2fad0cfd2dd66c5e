/* What each kind of source provides, and what they share. */
#ifndef CC_BROKER_SECRETS_SOURCE_KIND_H
#define CC_BROKER_SECRETS_SOURCE_KIND_H

#include "attestation/services/http.h"
#include "host/broker/secrets/sources/source.h"

#define CC_SOURCE_TIMEOUT_MS 10000
#define CC_SOURCE_WORD_MAX 512

typedef struct {
    const json_t *source;
    const cc_stored *record;
    const cc_subject *subject;
    const char *credential;
} cc_source_request;

typedef struct {
    const char *type;
    /* `source` has only what is the kind's own: no type, url, caFile or cacheSeconds. */
    bool (*check)(json_t *source, cc_error *err);
    bool (*check_credential)(const char *credential, cc_error *err);
    /* A kind that mints sets *expires_at. */
    bool (*fetch)(const cc_source_request *request, cc_buffer *value, time_t *expires_at,
                  cc_error *err);
    /* Set by the kinds that mint. */
    bool (*check_use)(const json_t *settings, cc_error *err);
    bool (*revoke)(const json_t *source, const char *value, cc_error *err); /* May be NULL. */
    enum {
        CC_URL_NONE,
        CC_URL_OPTIONAL,
        CC_URL_REQUIRED
    } url;
} cc_source_kind;

extern const cc_source_kind cc_source_aws_sts, cc_source_command, cc_source_github_app,
    cc_source_vault;

/* The source's `url`, or `usual`. It must be https, or on loopback. */
CC_MUST_USE bool cc_source_url(const json_t *source, const char *usual, cc_base_url *out,
                               cc_error *err);

/* Sends `request` to `target` under `base`. Succeeds with any status. */
CC_MUST_USE bool cc_source_send(const json_t *source, const cc_base_url *base, const char *target,
                                cc_http_request request, cc_http_response *response, cc_error *err);

/* Appends the access key, secret key and token of an AssumeRole reply, as aws_key.h reads them. */
CC_MUST_USE bool cc_sts_reply_read(const char *xml, cc_buffer *value, time_t *expires_at,
                                   cc_error *err);

#endif
