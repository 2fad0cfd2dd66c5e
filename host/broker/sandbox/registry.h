/* The sandboxes that a broker has. Any thread may use it. */
#ifndef CC_BROKER_REGISTRY_H
#define CC_BROKER_REGISTRY_H

#include <pthread.h>

#include "host/broker/sandbox/sandbox.h"

#define CC_SANDBOXES_MAX 64

typedef struct {
    pthread_mutex_t lock;
    bool closed;
    cc_sandbox *slots[CC_SANDBOXES_MAX];
} cc_registry;

#define CC_REGISTRY_EMPTY                                                                          \
    { .lock = PTHREAD_MUTEX_INITIALIZER }

/* cc_sandbox_start(), if there is room. This and the next give the caller a reference. */
CC_MUST_USE bool cc_registry_start(cc_registry *registry, const cc_broker *broker, json_t *body,
                                   const char *default_tee, cc_sandbox **out, cc_error *err);
CC_MUST_USE bool cc_registry_find(cc_registry *registry, const char *id, cc_sandbox **out,
                                  cc_error *err);

/* Forgets the sandboxes whose VM is gone, and returns how many are left. */
size_t cc_registry_sweep(cc_registry *registry);

/* Ends every sandbox, waits for the VMs to go, and starts no more. */
void cc_registry_close(cc_registry *registry);

#endif
