/* What a request means: the bytes that an approval or an idempotency key is bound to, and what a
 * person is shown of it. Pure functions. */
#ifndef CC_BROKER_EGRESS_SUMMARY_H
#define CC_BROKER_EGRESS_SUMMARY_H

#include "common/json.h"
#include "host/broker/http/head.h"

#define CC_GIT_PUSH_PATH "/git-receive-pack"

/* As it will be sent, but for the values of secrets. All is borrowed. */
typedef struct {
    const char *origin; /* SCHEME://HOST:PORT */
    const char *target;
    const cc_http_head *head;
    const json_t *secrets; /* An array of their names. */
    json_t *transforms;    /* The headers that the sandbox's rules add, or NULL. */
    cc_bytes body;
} cc_summary;

/* Appends it all, with the body as its digest. */
CC_MUST_USE bool cc_summary_exact(const cc_summary *request, cc_buffer *out, cc_error *err);

/* The same with only those headers that give the body its meaning: a retry changes others. */
CC_MUST_USE bool cc_summary_of_retry(const cc_summary *request, cc_buffer *out, cc_error *err);

bool cc_summary_is_push(const cc_summary *request);

/* Refuses a push whose refs cannot be read. *shown gets an object, and `action` a line, which has
 * no query. */
CC_MUST_USE bool cc_summary_show(const cc_summary *request, json_t **shown, cc_buffer *action,
                                 cc_error *err);

#endif
