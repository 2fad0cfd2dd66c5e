#include "host/broker/sandbox/registry.h"

#include <poll.h>

#include "host/broker/access/quota.h"
#include "host/broker/sandbox/record.h"
#include "host/broker/sandbox/succession.h"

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

/* The broker draws the ids, so nobody can fill one bucket. */
static struct cc_bucket *bucket_of(cc_registry *registry, const char *id) {
    size_t hash = 0;
    for (; *id != '\0'; id++) {
        hash = hash * 31 + (uint8_t)*id;
    }
    return &registry->by_id[hash % CC_COUNT(registry->by_id)];
}

static bool check_no_twin(cc_registry *registry, const cc_sandbox *sandbox, cc_sandbox **twin,
                          cc_error *err) {
    cc_sandbox *other = NULL;
    LIST_FOREACH(other, &registry->sandboxes, in_registry) {
        if (strcmp(other->idempotency.key, sandbox->idempotency.key) == 0 &&
            cc_sandbox_state_now(other) != CC_SANDBOX_ENDED) {
            *twin = cc_sandbox_retain(other);
            return CC_FAIL(err, CC_ERR_CONFLICT, "a sandbox has this Idempotency-Key");
        }
    }
    return true;
}

static bool add_locked(cc_registry *registry, cc_sandbox *sandbox, cc_sandbox **twin,
                       cc_error *err) {
    if (twin != NULL && sandbox->idempotency.key[0] != '\0' &&
        !check_no_twin(registry, sandbox, twin, err)) {
        return false;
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
    LIST_INSERT_HEAD(bucket_of(registry, sandbox->id), sandbox, in_bucket);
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
    LIST_REMOVE(sandbox, in_bucket);
    registry->count--;
    unlock(registry);
    cc_sandbox_release(sandbox);
}

/* What a tenant's other sandboxes take. */
typedef struct {
    uint64_t count;
    uint64_t cpus;
    uint64_t memory_mib;
} usage;

static bool check_quotas(const cc_sandbox *sandbox, usage used, cc_error *err) {
    cc_database *database = sandbox->broker->state.database;
    const char *tenant = sandbox->tenant;
    return cc_quota_check(database, tenant, CC_QUOTA_SANDBOXES, used.count + 1, err) &&
           cc_quota_check(database, tenant, CC_QUOTA_CPUS, used.cpus + sandbox->spec.cpus, err) &&
           cc_quota_check(database, tenant, CC_QUOTA_MEMORY_MIB,
                          used.memory_mib + sandbox->spec.memory_mib, err);
}

/* Adding up a tenant's sandboxes takes longer the more there are, and only a quota needs it. */
static bool is_limited(const cc_sandbox *sandbox, bool *out, cc_error *err) {
    static const cc_quota quotas[] = {CC_QUOTA_SANDBOXES, CC_QUOTA_CPUS, CC_QUOTA_MEMORY_MIB};
    *out = false;
    for (size_t i = 0; i < CC_COUNT(quotas); i++) {
        uint64_t amount = 0;
        if (!cc_quota_get(sandbox->broker->state.database, sandbox->tenant, quotas[i], &amount,
                          err)) {
            return false;
        }
        *out |= amount != CC_UNLIMITED;
    }
    return true;
}

static bool mark_counted(cc_sandbox *sandbox, bool fits) {
    cc_sandbox_lock(sandbox);
    sandbox->counted = fits;
    cc_sandbox_unlock(sandbox);
    return fits;
}

static bool reserve_alone(cc_registry *registry, cc_sandbox *sandbox, cc_error *err) {
    usage used = {0};
    cc_sandbox *other = NULL;
    (void)pthread_mutex_lock(&registry->admission);
    lock(registry);
    LIST_FOREACH(other, &registry->sandboxes, in_registry) {
        cc_sandbox_lock(other);
        if (other->counted && strcmp(other->tenant, sandbox->tenant) == 0) {
            used.count++;
            used.cpus += other->spec.cpus;
            used.memory_mib += other->spec.memory_mib;
        }
        cc_sandbox_unlock(other);
    }
    unlock(registry);
    bool fits = mark_counted(sandbox, check_quotas(sandbox, used, err));
    (void)pthread_mutex_unlock(&registry->admission);
    return fits;
}

/* A new sandbox's share is written with its row, in the caller's transaction. */
static bool reserve_in_cluster(cc_sandbox *sandbox, bool limited, cc_error *err) {
    cc_database *database = sandbox->broker->state.database;
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *row = NULL;
    if (!cc_transaction_begin(&transaction, database, CC_COMMIT_LAZY, err) ||
        (limited && !cc_database_get(
                        database,
                        "SELECT COUNT(*) AS total, SUM(cpus) AS cpus, SUM(memory_mib) AS memory_mib"
                        " FROM sandboxes WHERE tenant = $1 AND state <> 'ended' AND counted = 1"
                        " AND id <> $2",
                        json_pack("[ss]", sandbox->tenant, sandbox->id), &row, err))) {
        return false;
    }
    usage used = {(uint64_t)cc_json_integer(row, "total"), (uint64_t)cc_json_integer(row, "cpus"),
                  (uint64_t)cc_json_integer(row, "memory_mib")};
    return mark_counted(sandbox, check_quotas(sandbox, used, err)) &&
           (sandbox->epoch == 0 || cc_record_counted(sandbox, err)) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_registry_reserve(cc_sandbox *sandbox, cc_error *err) {
    const cc_broker *broker = sandbox->broker;
    bool limited = false;
    if (sandbox->counted || !is_limited(sandbox, &limited, err)) {
        return sandbox->counted;
    }
    return broker->cluster != NULL ? reserve_in_cluster(sandbox, limited, err)
           : limited               ? reserve_alone(broker->registry, sandbox, err)
                                   : mark_counted(sandbox, true);
}

cc_sandbox *cc_registry_get(const cc_broker *broker, const char *id) {
    cc_sandbox *sandbox = NULL;
    lock(broker->registry);
    LIST_FOREACH(sandbox, bucket_of(broker->registry, id), in_bucket) {
        if (strcmp(sandbox->id, id) == 0 && !cc_sandbox_was_let_go(sandbox)) {
            (void)cc_sandbox_retain(sandbox);
            break;
        }
    }
    unlock(broker->registry);
    return sandbox;
}

bool cc_registry_is_closed(cc_registry *registry) {
    lock(registry);
    bool closed = registry->closed;
    unlock(registry);
    return closed;
}

bool cc_registry_find_any(const cc_broker *broker, const char *id, cc_sandbox **out,
                          cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = cc_registry_get(broker, id);
    if (sandbox == NULL || !is_visible(sandbox)) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, CC_NOT_FOUND_TEXT);
    }
    *out = CC_MOVE(sandbox);
    return true;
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

void cc_registry_await_ending(const cc_broker *broker, const cc_caller *caller, const char *id,
                              int client) {
    CC_AUTO(cc_sandbox) *sandbox = cc_registry_get(broker, id);
    cc_error ignored;
    if (sandbox != NULL && cc_caller_may_use(caller, sandbox->tenant, sandbox->user) &&
        cc_sandbox_state_now(sandbox) == CC_SANDBOX_ENDED &&
        !cc_sandbox_await_finished(sandbox, client, &ignored)) {
        return; /* The client has gone, or another broker finishes it. */
    }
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

bool cc_registry_open(cc_broker *broker, const cc_sandbox_settings *settings, cc_error *err) {
    cc_registry *registry = broker->registry = malloc(sizeof *registry);
    if (registry == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *registry = (cc_registry){.keeper = CC_WORKERS_NONE,
                              .chores = CC_WORKERS_NONE,
                              .claims = PTHREAD_MUTEX_INITIALIZER,
                              .admission = PTHREAD_MUTEX_INITIALIZER,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_fleet_open(&registry->fleet, broker, settings, err) ||
        !cc_warm_pool_new(&registry->fleet, &registry->pool, err) ||
        (broker->cluster == NULL && !cc_record_list(broker, &rows, err))) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (!cc_takeover_resume(broker, row, err)) {
            cc_broker_log("sandbox %s is left out: %s", cc_json_text(row, "id"), err->message);
        }
    }
    return cc_fleet_listen(&registry->fleet, err) && cc_keeper_start(registry, err) &&
           (broker->cluster == NULL || cc_succession_start(broker, &registry->succession, err));
}

const cc_sandbox_settings *cc_registry_settings(const cc_broker *broker) {
    return &broker->registry->fleet.settings;
}

static bool is_long_awaited(cc_sandbox *sandbox) {
    CC_AUTO(cc_guest) *guest = cc_sandbox_guest(sandbox);
    return guest != NULL && guest->roams && cc_guest_state_now(guest) == CC_GUEST_AWAITED;
}

void cc_registry_close(const cc_broker *broker) {
    cc_registry *registry = broker->registry;
    cc_sandbox *sandbox = NULL;
    bool hands_over = broker->cluster != NULL && cc_succession_has_successor(broker);
    (void)pthread_mutex_lock(&registry->claims);
    lock(registry);
    registry->closed = true;
    registry->handing_over = hands_over;
    LIST_FOREACH(sandbox, &registry->sandboxes, in_registry) {
        if (hands_over ? sandbox->spec.attached
                       : cc_sandbox_state_now(sandbox) == CC_SANDBOX_STARTING) {
            cc_sandbox_end(sandbox, STOPPED);
        } else if (is_long_awaited(sandbox)) {
            cc_sandbox_let_go(sandbox); /* Its host has a whole lease in which to come back. */
        }
    }
    unlock(registry);
    (void)pthread_mutex_unlock(&registry->claims);
    if (hands_over) {
        cc_succession_hand_over(broker);
    }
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
    cc_succession_free(registry->succession);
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
