/* The sandboxes that a broker has; survey.h reaches those of a whole cluster. Any thread may use
 * it. Each `out` is a new reference. */
#ifndef CC_BROKER_REGISTRY_H
#define CC_BROKER_REGISTRY_H

#include "host/broker/access/caller.h"
#include "host/broker/sandbox/sandbox.h"
#include "host/broker/sandbox/settings.h"

#define CC_SANDBOXES_MAX 8192

/* Sets broker->registry, also on failure, and takes up the sandboxes that the last broker left.
 * Every other module has started. */
CC_MUST_USE bool cc_registry_open(cc_broker *broker, const cc_sandbox_settings *settings,
                                  cc_error *err);

/* Creates no more, pauses the running sandboxes that would pause by themselves, ends the other
 * running ones, and waits until every VM is gone. In a cluster it hands them over instead, unless
 * this is the last broker. */
void cc_registry_close(const cc_broker *broker);

bool cc_registry_is_closed(struct cc_registry *registry);

/* When no request is being served any more. */
void cc_registry_free(struct cc_registry *registry);

const cc_sandbox_settings *cc_registry_settings(const cc_broker *broker);

/* A running or paused sandbox that the caller may use. Any other is CC_ERR_NOT_FOUND, with the
 * message "The sandbox was not found", and the cause of its end if the caller may know it. */
CC_MUST_USE bool cc_registry_find(const cc_broker *broker, const cc_caller *caller, const char *id,
                                  cc_sandbox **out, cc_error *err);

/* If the caller may use such a sandbox and it is ending, waits until nothing is left of it. */
void cc_registry_await_ending(const cc_broker *broker, const cc_caller *caller, const char *id,
                              int client);

/* cc_registry_find() in any tenant, for a request without a key: the caller checks a token. */
CC_MUST_USE bool cc_registry_find_any(const cc_broker *broker, const char *id, cc_sandbox **out,
                                      cc_error *err);

/* `CC_AUTO(cc_sandbox_list) list = {0};` */
typedef struct {
    cc_sandbox **items;
    size_t count;
} cc_sandbox_list;

/* All that the caller may use, or with NULL, all. */
CC_MUST_USE bool cc_registry_list(const cc_broker *broker, const cc_caller *caller,
                                  cc_sandbox_list *list, cc_error *err);
void cc_sandbox_list_drop(cc_sandbox_list *list);

typedef struct {
    size_t running;
    size_t paused;
    size_t busy;   /* All but those that are paused and at rest. */
    size_t pooled; /* Guests that are ready. */
    size_t pool_lacks;
} cc_registry_counts;

cc_registry_counts cc_registry_count(const cc_broker *broker);

#endif
