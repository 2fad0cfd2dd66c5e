#include "host/broker/sandbox/registry.h"

#include <poll.h>

#include "host/broker/access/quota.h"
#include "host/broker/sandbox/hooks.h"
#include "host/broker/sandbox/record.h"

#define STOPPED "the broker was stopped"
#define STOP_POLL_MS 10

static void lock(cc_registry *registry) {
    (void)pthread_mutex_lock(&registry->lock);
}

static void unlock(cc_registry *registry) {
    (void)pthread_mutex_unlock(&registry->lock);
}

static bool is_visible(cc_sandbox *sandbox) {
    cc_sandbox_state state = cc_sandbox_state_now(sandbox);
    return state == CC_SANDBOX_RUNNING || state == CC_SANDBOX_PAUSED;
}

static bool add_locked(cc_registry *registry, cc_sandbox *sandbox, cc_sandbox **twin,
                       cc_error *err) {
    cc_sandbox *other = NULL;
    LIST_FOREACH(other, &registry->sandboxes, in_registry) {
        if (sandbox->idempotency.key[0] != '\0' &&
            strcmp(other->idempotency.key, sandbox->idempotency.key) == 0 &&
            cc_sandbox_state_now(other) != CC_SANDBOX_ENDED) {
            *twin = cc_sandbox_retain(other);
            return CC_FAIL(err, CC_ERR_CONFLICT, "a sandbox has this Idempotency-Key");
        }
    }
    if (registry->closed) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the broker is stopping");
    }
    if (registry->count == CC_SANDBOXES_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "this broker has its %d sandboxes already: end one",
                       CC_SANDBOXES_MAX);
    }
    (void)cc_sandbox_retain(sandbox);
    LIST_INSERT_HEAD(&registry->sandboxes, sandbox, in_registry);
    registry->count++;
    return true;
}

bool cc_registry_add(cc_sandbox *sandbox, cc_sandbox **twin, cc_error *err) {
    cc_registry *registry = sandbox->broker->registry;
    lock(registry);
    bool added = add_locked(registry, sandbox, twin, err);
    unlock(registry);
    return added;
}

void cc_registry_remove(cc_sandbox *sandbox) {
    cc_registry *registry = sandbox->broker->registry;
    lock(registry);
    LIST_REMOVE(sandbox, in_registry);
    registry->count--;
    unlock(registry);
    cc_sandbox_release(sandbox);
}

static bool check_quotas(cc_registry *registry, cc_sandbox *sandbox, cc_error *err) {
    uint64_t count = 0;
    uint64_t cpus = 0;
    uint64_t memory_mib = 0;
    cc_sandbox *other = NULL;
    lock(registry);
    LIST_FOREACH(other, &registry->sandboxes, in_registry) {
        cc_sandbox_lock(other);
        if (other == sandbox || (other->counted && strcmp(other->tenant, sandbox->tenant) == 0)) {
            count++;
            cpus += other->spec.cpus;
            memory_mib += other->spec.memory_mib;
        }
        cc_sandbox_unlock(other);
    }
    unlock(registry);
    cc_database *database = sandbox->broker->state.database;
    return cc_quota_check(database, sandbox->tenant, CC_QUOTA_SANDBOXES, count, err) &&
           cc_quota_check(database, sandbox->tenant, CC_QUOTA_CPUS, cpus, err) &&
           cc_quota_check(database, sandbox->tenant, CC_QUOTA_MEMORY_MIB, memory_mib, err);
}

bool cc_registry_reserve(cc_sandbox *sandbox, cc_error *err) {
    cc_registry *registry = sandbox->broker->registry;
    (void)pthread_mutex_lock(&registry->admission);
    bool fits = sandbox->counted || check_quotas(registry, sandbox, err);
    cc_sandbox_lock(sandbox);
    sandbox->counted = fits;
    cc_sandbox_unlock(sandbox);
    (void)pthread_mutex_unlock(&registry->admission);
    return fits;
}

bool cc_registry_find_any(const cc_broker *broker, const char *id, cc_sandbox **out,
                          cc_error *err) {
    cc_sandbox *sandbox = NULL;
    lock(broker->registry);
    LIST_FOREACH(sandbox, &broker->registry->sandboxes, in_registry) {
        if (strcmp(sandbox->id, id) == 0 && is_visible(sandbox)) {
            *out = cc_sandbox_retain(sandbox);
            break;
        }
    }
    unlock(broker->registry);
    return sandbox != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, CC_NOT_FOUND_TEXT);
}

bool cc_registry_find(const cc_broker *broker, const cc_caller *caller, const char *id,
                      cc_sandbox **out, cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    if (cc_registry_find_any(broker, id, &sandbox, err) &&
        cc_caller_may_use(caller, sandbox->tenant, sandbox->user)) {
        *out = CC_MOVE(sandbox);
        return true;
    }
    CC_AUTO(json_t) *row = NULL;
    if (cc_record_find_ended(broker, id, &row, err) && row != NULL &&
        cc_caller_may_use(caller, cc_json_text(row, "tenant"), cc_json_text(row, "creator"))) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, CC_NOT_FOUND_TEXT ": %s", cc_json_text(row, "cause"));
    }
    return CC_FAIL(err, CC_ERR_NOT_FOUND, CC_NOT_FOUND_TEXT);
}

void cc_sandbox_list_drop(cc_sandbox_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        cc_sandbox_release(list->items[i]);
    }
    free(list->items);
    *list = (cc_sandbox_list){0};
}

bool cc_registry_list(const cc_broker *broker, const cc_caller *caller, cc_sandbox_list *list,
                      cc_error *err) {
    cc_sandbox *sandbox = NULL;
    lock(broker->registry);
    list->items = calloc(broker->registry->count + 1, sizeof(cc_sandbox *));
    LIST_FOREACH(sandbox, &broker->registry->sandboxes, in_registry) {
        if (list->items != NULL && is_visible(sandbox) &&
            (caller == NULL || cc_caller_may_use(caller, sandbox->tenant, sandbox->user))) {
            list->items[list->count++] = cc_sandbox_retain(sandbox);
        }
    }
    unlock(broker->registry);
    return list->items != NULL || CC_FAIL_MEMORY(err);
}

cc_registry_counts cc_registry_count(const cc_broker *broker) {
    cc_registry *registry = broker->registry;
    cc_registry_counts counts = {.pooled = cc_warm_pool_ready(registry->pool),
                                 .pool_lacks = cc_warm_pool_lacking(registry->pool)};
    cc_sandbox *sandbox = NULL;
    lock(registry);
    LIST_FOREACH(sandbox, &registry->sandboxes, in_registry) {
        cc_sandbox_lock(sandbox);
        counts.running += sandbox->state == CC_SANDBOX_RUNNING;
        counts.paused += sandbox->state == CC_SANDBOX_PAUSED;
        counts.busy += sandbox->state != CC_SANDBOX_PAUSED || sandbox->changing;
        cc_sandbox_unlock(sandbox);
    }
    unlock(registry);
    return counts;
}

static bool expect_guest(cc_sandbox *sandbox, const json_t *row, cc_error *err) {
    if (sandbox->spec.attached) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the broker that it was attached through ended");
    }
    if (!sandbox->spec.auto_pause && sandbox->end_ms <= cc_unix_ms()) {
        return CC_FAIL(err, CC_ERR_TIMEOUT, "the sandbox reached its timeout");
    }
    CC_AUTO(json_t) *record = NULL;
    cc_subject subject = cc_sandbox_subject(sandbox);
    if (!cc_json_parse(cc_bytes_of_text(cc_json_text(row, "guest")), "the guest's record", &record,
                       err) ||
        !cc_guest_expect(&sandbox->broker->registry->fleet, record, &subject, &sandbox->guest,
                         err)) {
        return false;
    }
    sandbox->state = CC_SANDBOX_RUNNING;
    sandbox->counted = true;
    sandbox->changing = true; /* The keeper ends this change when the guest is back, or lost. */
    sandbox->reconnecting = true;
    return true;
}

/* As when a guest is lost: ending the sandbox would delete its snapshot. */
static bool fall_back(cc_sandbox *sandbox, const cc_error *cause) {
    cc_error err;
    if (cause->code == CC_ERR_TIMEOUT || !cc_hook_falls_back(sandbox, cause)) {
        return false;
    }
    sandbox->state = CC_SANDBOX_PAUSED;
    if (!cc_record_paused(sandbox, &err)) {
        cc_broker_log("sandbox %s: cannot record it as paused: %s", sandbox->id, err.message);
    }
    return true;
}

/* Takes up a sandbox where the last broker left it. */
static bool recover(const cc_broker *broker, const json_t *row, cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    CC_AUTO(cc_sandbox) *twin = NULL;
    if (!cc_record_load(broker, row, &sandbox, err)) {
        return false;
    }
    const char *state = cc_json_text(row, "state");
    cc_error cause = {CC_ERR_UNAVAILABLE, "the broker ended before the sandbox had started"};
    if (strcmp(state, "ending") == 0) {
        cc_error_set(&cause, CC_ERR_UNAVAILABLE, "%s", cc_json_text(row, "cause"));
    }
    if (strcmp(state, "paused") == 0 && !sandbox->spec.attached) {
        sandbox->state = CC_SANDBOX_PAUSED;
    } else if (strcmp(state, "running") != 0 ||
               !(expect_guest(sandbox, row, &cause) || fall_back(sandbox, &cause))) {
        cc_sandbox_fail(sandbox, &cause);
        sandbox->idempotency.key[0] = '\0';
    }
    if (!cc_registry_add(sandbox, &twin, err)) {
        cc_sandbox_fail(sandbox,
                        err); /* Or its guest would come back, and serve nobody for ever. */
        return false;
    }
    return true;
}

bool cc_registry_open(cc_broker *broker, const cc_sandbox_settings *settings, cc_error *err) {
    cc_registry *registry = broker->registry = malloc(sizeof *registry);
    if (registry == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *registry = (cc_registry){.keeper = CC_WORKERS_NONE,
                              .chores = CC_WORKERS_NONE,
                              .admission = PTHREAD_MUTEX_INITIALIZER,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_fleet_open(&registry->fleet, broker, settings, err) ||
        !cc_warm_pool_new(&registry->fleet, &registry->pool, err) ||
        !cc_record_list(broker, &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (!recover(broker, row, err)) {
            cc_broker_log("sandbox %s is left out: %s", cc_json_text(row, "id"), err->message);
        }
    }
    return cc_fleet_listen(&registry->fleet, err) && cc_keeper_start(registry, err);
}

const cc_sandbox_settings *cc_registry_settings(const cc_broker *broker) {
    return &broker->registry->fleet.settings;
}

void cc_registry_close(const cc_broker *broker) {
    cc_registry *registry = broker->registry;
    cc_sandbox *sandbox = NULL;
    lock(registry);
    registry->closed = true;
    LIST_FOREACH(sandbox, &registry->sandboxes, in_registry) {
        if (cc_sandbox_state_now(sandbox) == CC_SANDBOX_STARTING) {
            cc_sandbox_end(sandbox, STOPPED);
        }
    }
    unlock(registry);
    /* The keeper now pauses or ends those that run. */
    cc_keeper_wake(registry);
    while (cc_registry_count(broker).busy > 0) {
        (void)poll(NULL, 0, STOP_POLL_MS);
    }
    cc_fleet_close(&registry->fleet, &(cc_error){CC_ERR_UNAVAILABLE, STOPPED});
}

void cc_registry_free(cc_registry *registry) {
    if (registry == NULL) {
        return;
    }
    registry->keeper_stops = true;
    cc_keeper_wake(registry);
    cc_workers_wait(&registry->keeper);
    cc_fleet_close(&registry->fleet, &(cc_error){CC_ERR_UNAVAILABLE, STOPPED});
    cc_workers_wait(&registry->chores);
    cc_warm_pool_free(registry->pool);
    while (!LIST_EMPTY(&registry->sandboxes)) {
        cc_registry_remove(LIST_FIRST(&registry->sandboxes));
    }
    cc_fleet_drop(&registry->fleet);
    free(registry);
}
