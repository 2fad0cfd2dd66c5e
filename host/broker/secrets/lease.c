#include "host/broker/secrets/lease.h"

#include <pthread.h>

#include "host/broker/secrets/permit.h"
#include "host/broker/secrets/sources/source.h"

/* The one before the newest may still be in a request under way, and in its reply. */
#define LEASES_KEPT 2

typedef struct turn {
    cc_renewals *renewals;
    const char *holder;
    const char *secret_id;
    struct turn *next;
} turn;

struct cc_renewals {
    pthread_mutex_t lock;
    pthread_cond_t turn_ended;
    turn *turns;
};

bool cc_renewals_new(cc_renewals **out, cc_error *err) {
    *out = malloc(sizeof **out);
    if (*out == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    **out = (cc_renewals){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL};
    return true;
}

void cc_renewals_free(cc_renewals *renewals) {
    free(renewals);
}

/* The link to the turn for the same lease, or else the list's end. */
static turn **find_turn(const turn *like) {
    turn **link = &like->renewals->turns;
    while (*link != NULL && (strcmp((*link)->holder, like->holder) != 0 ||
                             strcmp((*link)->secret_id, like->secret_id) != 0)) {
        link = &(*link)->next;
    }
    return link;
}

static void turn_take(turn *mine) {
    (void)pthread_mutex_lock(&mine->renewals->lock);
    while (*find_turn(mine) != NULL) {
        (void)pthread_cond_wait(&mine->renewals->turn_ended, &mine->renewals->lock);
    }
    *find_turn(mine) = mine;
    (void)pthread_mutex_unlock(&mine->renewals->lock);
}

static void turn_drop(turn *mine) {
    (void)pthread_mutex_lock(&mine->renewals->lock);
    *find_turn(mine) = mine->next;
    (void)pthread_cond_broadcast(&mine->renewals->turn_ended);
    (void)pthread_mutex_unlock(&mine->renewals->lock);
}

/* The newest lease's value, if the secret is as it was then and the time `until` is still ahead. */
static const char *leased_value(const cc_held *held, const char *until) {
    const json_t *lease = json_array_get(json_object_get(held->grant, "leases"), 0);
    return cc_json_integer(lease, "revision") == cc_json_integer(held->record.body, "revision") &&
                   time(NULL) < cc_json_integer(lease, until)
               ? cc_member_text(lease, "value", NULL)
               : NULL;
}

static bool stored_leases(const cc_state *state, const char *holder, const char *secret_id,
                          json_t **leases, cc_error *err) {
    CC_AUTO(json_t) *grant = NULL;
    if (!cc_grant_get(state, holder, secret_id, &grant, err)) {
        return false;
    }
    *leases = json_incref(json_object_get(grant, "leases")) ?: json_array();
    return grant != NULL || CC_FAIL(err, CC_ERR_NOT_FOUND, "the sandbox has ended");
}

static bool revoke_lease(const json_t *lease, cc_error *err) {
    return time(NULL) >= cc_json_integer(lease, "expiresAt") ||
           cc_source_revoke(json_object_get(lease, "source"), cc_json_text(lease, "value"), err);
}

static void discard(const char *holder, const json_t *lease) {
    cc_error err;
    if (!revoke_lease(lease, &err)) {
        cc_broker_log("sandbox %s: a minted credential is left to expire: %s", holder, err.message);
    }
}

static bool renew(const cc_state *state, const cc_subject *subject, cc_held *held, cc_error *err) {
    const cc_stored *record = &held->record;
    json_t *leases = json_object_get(held->grant, "leases");
    CC_AUTO(json_t) *lease = NULL;
    if (!cc_source_fetch(state, subject, record, cc_json_integer(held->grant, "pinned"), &lease,
                         err)) {
        return false;
    }
    CC_AUTO(json_t) *next = json_pack("[O]", lease);
    for (size_t i = 0; i < json_array_size(leases); i++) {
        json_t *old = json_array_get(leases, i);
        if (json_equal(json_object_get(old, "value"), json_object_get(lease, "value"))) {
            continue;
        }
        if (json_array_size(next) >= LEASES_KEPT || json_array_append(next, old) != 0) {
            discard(subject->sandbox, old);
        }
    }
    if (!cc_grant_set(state, subject->sandbox, record->id, "leases", json_incref(next), err)) {
        discard(subject->sandbox, lease);
        return false;
    }
    return cc_member_set(held->grant, "leases", CC_MOVE(next), err);
}

/* Another thread may have renewed the lease since the grant was loaded. */
static bool catch_up(const cc_state *state, const char *holder, cc_held *held, cc_error *err) {
    CC_AUTO(json_t) *leases = NULL;
    return stored_leases(state, holder, held->record.id, &leases, err) &&
           cc_member_set(held->grant, "leases", CC_MOVE(leases), err);
}

bool cc_lease_value(const cc_broker *broker, const cc_subject *subject, cc_held *held,
                    const char **value, cc_error *err) {
    const cc_stored *record = &held->record;
    if (cc_stored_setting(record, "source") == NULL) {
        int64_t pinned = cc_json_integer(held->grant, "pinned");
        *value = cc_json_text(cc_stored_version(record, pinned), "value");
        return true;
    }
    if ((*value = leased_value(held, "renewAt")) != NULL) {
        return true;
    }
    CC_AUTO(turn) mine = {broker->renewals, subject->sandbox, record->id, NULL};
    turn_take(&mine);
    if (!catch_up(&broker->state, subject->sandbox, held, err)) {
        return false;
    }
    if ((*value = leased_value(held, "renewAt")) != NULL) {
        return true;
    }
    /* While its issuer is down, a minted credential serves until it expires. */
    *value = renew(&broker->state, subject, held, err)
                 ? cc_member_text(json_array_get(json_object_get(held->grant, "leases"), 0),
                                  "value", NULL)
                 : leased_value(held, "expiresAt");
    return *value != NULL;
}

bool cc_lease_give_back(const cc_broker *broker, const char *holder, const cc_held *held,
                        cc_error *err) {
    if (cc_stored_setting(&held->record, "source") == NULL &&
        json_object_get(held->grant, "leases") == NULL) {
        return true;
    }
    CC_AUTO(turn) mine = {broker->renewals, holder, held->record.id, NULL};
    turn_take(&mine);
    CC_AUTO(json_t) *leases = NULL;
    if (!stored_leases(&broker->state, holder, held->record.id, &leases, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(leases); i++) {
        discard(holder, json_array_get(leases, i));
    }
    return json_array_size(leases) == 0 ||
           cc_grant_set(&broker->state, holder, held->record.id, "leases", json_array(), err);
}
