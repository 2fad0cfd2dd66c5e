/* One HTTP connection to the broker, through libcurl. It belongs to one thread at a time. */
#ifndef CC_HOST_CLI_CLIENT_H
#define CC_HOST_CLI_CLIENT_H

#include "common/json.h"

typedef struct cc_client cc_client;

/* Connects on first use. A request fails with CC_ERR_UNAVAILABLE if no broker is running. */
CC_MUST_USE bool cc_client_new(cc_client **out, cc_error *err);
void cc_client_free(cc_client *client);
CC_DEFINE_DROP(cc_client, cc_client_free)

const char *cc_client_home(const cc_client *client);

/* Adds a header to every later request. */
CC_MUST_USE bool cc_client_add_header(cc_client *client, const char *name, const char *value,
                                      cc_error *err);

/* Takes each piece of a successful reply's body. */
typedef bool cc_body_sink(void *context, cc_bytes piece, cc_error *err);

typedef struct {
    const char *method;
    const char *path; /* A %s in it stands for `name`, which is escaped. */
    const char *name;
    const char *type; /* NULL is application/json. */
    cc_bytes body;
} cc_http_request;

/* An error reply becomes `err`, with the broker's message. */
CC_MUST_USE bool cc_client_send(cc_client *client, const cc_http_request *request,
                                cc_body_sink *sink, void *context, cc_error *err);

/* A sink that appends to a cc_buffer, up to 16 MiB. */
cc_body_sink cc_collect_body;

/* JSON each way. It takes `body`. `name`, `body` and `reply` may be NULL. */
CC_MUST_USE bool cc_client_call(cc_client *client, const char *method, const char *path,
                                const char *name, json_t *body, json_t **reply, cc_error *err);

#endif
