/* The query of GET /v2/sandboxes: which sandboxes, in which order, and from where on. */
#ifndef CC_BROKER_SANDBOX_QUERY_H
#define CC_BROKER_SANDBOX_QUERY_H

#include "host/broker/sandbox/registry.h"

#define CC_QUERY_TOKEN_SIZE 48

/* The query's fields, decoded once. Each may be NULL, but for `after`, which may be "". */
typedef struct {
    const char *state;
    const char *image;
    const char *metadata;
    const char *started_after;
    const char *order;
    const char *after;
} cc_query_text;

/* `CC_AUTO(cc_query) query = {0};` also owns a failed one. It borrows from the text. */
typedef struct {
    bool running;
    bool paused;
    bool ascending;
    const char *image;
    const char *after;
    json_t *metadata;
    int64_t started_after_ms;
} cc_query;

CC_MUST_USE bool cc_query_parse(cc_query *query, const cc_query_text *text, cc_error *err);
void cc_query_drop(cc_query *query);

/* Fills `list` with enough of the caller's sandboxes, of every broker, for a page of `limit`. */
CC_MUST_USE bool cc_query_gather(const cc_query *query, const cc_broker *broker,
                                 const cc_caller *caller, size_t limit, cc_sandbox_list *list,
                                 cc_error *err);

/* Sorts `list`, and gives the "Info" of at most `limit` that match. `next` is "" on the last page.
 */
CC_MUST_USE bool cc_query_run(const cc_query *query, cc_sandbox_list *list, size_t limit,
                              json_t **out, char next[CC_QUERY_TOKEN_SIZE], cc_error *err);

#endif
