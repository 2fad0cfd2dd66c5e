#include "host/broker/sandbox/registry.h"

#include <poll.h>
#include <string.h>

#include "common/io.h"

/* With the lock held. */
static size_t forget_ended(cc_registry *registry, cc_deadline deadline) {
    size_t left = 0;
    for (size_t i = 0; i < CC_COUNT(registry->slots); i++) {
        cc_error ignored;
        cc_sandbox **slot = &registry->slots[i];
        if (*slot != NULL && cc_io_wait(cc_sandbox_ended_fd(*slot), POLLIN, deadline, &ignored)) {
            cc_sandbox_release(CC_MOVE(*slot));
        }
        left += *slot != NULL;
    }
    return left;
}

static bool start_locked(cc_registry *registry, const cc_broker *broker, json_t *body,
                         const char *default_tee, cc_sandbox **out, cc_error *err) {
    if (registry->closed) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the broker is stopping");
    }
    if (forget_ended(registry, cc_deadline_in(0)) == CC_SANDBOXES_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "this broker has its %d sandboxes already: end one",
                       CC_SANDBOXES_MAX);
    }
    cc_sandbox **slot = registry->slots;
    while (*slot != NULL) {
        slot++;
    }
    if (!cc_sandbox_start(broker, body, default_tee, slot, err)) {
        return false;
    }
    *out = cc_sandbox_retain(*slot);
    return true;
}

bool cc_registry_start(cc_registry *registry, const cc_broker *broker, json_t *body,
                       const char *default_tee, cc_sandbox **out, cc_error *err) {
    (void)pthread_mutex_lock(&registry->lock);
    bool started = start_locked(registry, broker, body, default_tee, out, err);
    (void)pthread_mutex_unlock(&registry->lock);
    return started;
}

bool cc_registry_find(cc_registry *registry, const char *id, cc_sandbox **out, cc_error *err) {
    cc_sandbox *found = NULL;
    (void)pthread_mutex_lock(&registry->lock);
    for (size_t i = 0; found == NULL && i < CC_COUNT(registry->slots); i++) {
        if (registry->slots[i] != NULL && strcmp(cc_sandbox_id(registry->slots[i]), id) == 0) {
            found = cc_sandbox_retain(registry->slots[i]);
        }
    }
    (void)pthread_mutex_unlock(&registry->lock);
    *out = found;
    return found != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, "The sandbox was not found");
}

size_t cc_registry_sweep(cc_registry *registry) {
    (void)pthread_mutex_lock(&registry->lock);
    size_t left = forget_ended(registry, cc_deadline_in(0));
    (void)pthread_mutex_unlock(&registry->lock);
    return left;
}

void cc_registry_close(cc_registry *registry) {
    (void)pthread_mutex_lock(&registry->lock);
    registry->closed = true;
    for (size_t i = 0; i < CC_COUNT(registry->slots); i++) {
        if (registry->slots[i] != NULL) {
            cc_sandbox_end(registry->slots[i], "the broker was stopped");
        }
    }
    (void)forget_ended(registry, CC_NEVER);
    (void)pthread_mutex_unlock(&registry->lock);
}
