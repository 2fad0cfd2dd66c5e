/* One HTTP connection to the broker, through libcurl. It belongs to one thread at a time. */
#ifndef CC_HOST_CLI_CLIENT_H
#define CC_HOST_CLI_CLIENT_H

#include "common/json.h"

typedef struct cc_client cc_client;

/* For the broker that the user has logged in to, or else the one in $CC_HOME. It connects on first
 * use. A request fails with CC_ERR_UNAVAILABLE if no broker is running. */
CC_MUST_USE bool cc_client_new(cc_client **out, cc_error *err);

/* The same with the login's approver key, if it has one. */
CC_MUST_USE bool cc_client_new_for_person(cc_client **out, cc_error *err);

/* For that login (login.h); with NULL, for the broker in $CC_HOME. */
CC_MUST_USE bool cc_client_new_for(json_t *login, cc_client **out, cc_error *err);
void cc_client_free(cc_client *client);
CC_DEFINE_DROP(cc_client, cc_client_free)

const char *cc_client_home(const cc_client *client);

/* Whether it goes to a team's broker, to which paths and commands of this machine mean nothing. */
bool cc_client_is_remote(const cc_client *client);

/* Whether the broker will let it decide approvals. */
bool cc_client_is_person(const cc_client *client);

/* Adds a header to every later request. */
CC_MUST_USE bool cc_client_add_header(cc_client *client, const char *name, const char *value,
                                      cc_error *err);

/* Makes requests fail within a second of `fd` becoming readable, for another thread to end them. */
void cc_client_give_up_on(cc_client *client, int fd);

/* Takes each piece of a successful reply's body. */
typedef bool cc_body_sink(void *context, cc_bytes piece, cc_error *err);

/* Gives the next 1 to `size` bytes of a request's body; *got is 0 at its end. */
typedef bool cc_body_source(void *context, uint8_t *room, size_t size, size_t *got, cc_error *err);

#define CC_SIZE_UNKNOWN UINT64_MAX

typedef struct {
    const char *method;
    const char *path; /* If `name` is set, it is escaped and takes the place of the first %s. */
    const char *name;
    const char *type; /* NULL is application/json. */
    cc_bytes body;
    cc_body_source *source; /* If set, it takes the place of `body`. */
    void *source_context;
    uint64_t source_size;
} cc_http_request;

/* An error reply becomes `err`, with the broker's message. */
CC_MUST_USE bool cc_client_send(cc_client *client, const cc_http_request *request,
                                cc_body_sink *sink, void *context, cc_error *err);

/* A header of the last reply, or NULL. It lasts until the next request. */
const char *cc_client_reply_header(cc_client *client, const char *name);

/* A sink that appends to a cc_buffer, up to 16 MiB. */
cc_body_sink cc_collect_body;

/* JSON each way. It takes `body`. `name`, `body` and `reply` may be NULL. */
CC_MUST_USE bool cc_client_call(cc_client *client, const char *method, const char *path,
                                const char *name, json_t *body, json_t **reply, cc_error *err);

/* Gets every page of a list. `path` may have a query. */
CC_MUST_USE bool cc_client_list(cc_client *client, const char *path, json_t **out, cc_error *err);

#endif
