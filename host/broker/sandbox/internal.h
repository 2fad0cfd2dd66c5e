/* What the files of this folder share, and no other uses. Locks are taken in the order registry,
 * sandbox, guest, and none is held during a hook or a query. */
#ifndef CC_BROKER_SANDBOX_INTERNAL_H
#define CC_BROKER_SANDBOX_INTERNAL_H

#include "host/broker/cluster/cluster.h"
#include "host/broker/sandbox/create.h"
#include "host/broker/sandbox/pool.h"
#include "host/broker/sandbox/samples.h"

#define CC_NOT_FOUND_TEXT "The sandbox was not found" /* E2B's SDKs look for these words. */
#define CC_MOVING_TEXT "the sandbox is moving to another broker: try again"

typedef struct cc_registry {
    cc_fleet fleet;
    cc_warm_pool *pool;
    cc_workers keeper;
    cc_workers chores;
    atomic_bool keeper_stops;
    struct cc_succession *succession; /* In a cluster. */

    pthread_mutex_t claims;    /* Held while a sandbox is taken over. */
    pthread_mutex_t admission; /* Held from counting a tenant's guests to adding one. */
    pthread_mutex_t lock;      /* For the rest. */
    LIST_HEAD(, cc_sandbox) sandboxes;
    LIST_HEAD(cc_bucket, cc_sandbox) by_id[CC_SANDBOXES_MAX / 4];
    size_t count;
    bool closed;
    bool handing_over; /* It is closed, but what runs is left to the other brokers. */
} cc_registry;

struct cc_sandbox {
    /* Fixed before it is in the registry. */
    const cc_broker *broker;
    char id[CC_SANDBOX_ID_SIZE];
    char tenant[CC_ACCOUNT_NAME_SIZE];
    char user[CC_ACCOUNT_NAME_SIZE];
    char lineage[CC_ORIGIN_SIZE];
    char image_id[CC_ORIGIN_SIZE];
    char envd_token[CC_SANDBOX_TOKEN_SIZE];
    char traffic_token[CC_SANDBOX_TOKEN_SIZE];
    cc_idempotency idempotency;
    json_t *body; /* `spec` borrows from it. */
    cc_spec spec;
    int64_t created_ms;
    char owner[CC_TERM_SIZE];
    int64_t epoch; /* Of its row. Its creator sets it, within the first change; 0 until then. */
    atomic_uint references;
    LIST_ENTRY(cc_sandbox) in_registry;
    LIST_ENTRY(cc_sandbox) in_bucket;

    pthread_mutex_t lock; /* For the rest. */
    pthread_cond_t changed;
    cc_sandbox_state state;
    cc_error cause; /* Of its end. */
    bool finished;  /* It has ended, and nothing of it is left. */
    bool let_go;    /* It has ended for this broker alone, and nothing more is recorded of it. */
    bool changing;
    bool counted;     /* Towards its tenant's quotas. */
    bool row_counted; /* The same in a cluster's database. Used only within a change. */
    cc_guest *guest;
    cc_guest *successor; /* Within a move: the next guest that it takes. */
    json_t *guests;     /* [release, measurement, verdict], at each change. Subjects borrow them. */
    json_t *notes;      /* For its description. */
    int64_t running_ms; /* Since when. This and the next are Unix times. */
    int64_t end_ms;
    unsigned uses;
    int64_t active_ms; /* On the monotonic clock. */

    /* The keeper's. */
    bool sampling;
    bool reconnecting;
    unsigned failed_pauses;
    cc_deadline next_pause;
    cc_deadline next_finish;
    cc_deadline next_sample;
    struct cc_samples *samples;
};

static inline void cc_sandbox_lock(cc_sandbox *sandbox) {
    (void)pthread_mutex_lock(&sandbox->lock);
}

static inline void cc_sandbox_unlock(cc_sandbox *sandbox) {
    (void)pthread_mutex_unlock(&sandbox->lock);
}

/* sandbox.c. The first takes `body` as it is, and leaves the identity to be filled in. */
CC_MUST_USE bool cc_sandbox_new(const cc_broker *broker, json_t *body, cc_sandbox **out,
                                cc_error *err);
cc_guest *cc_sandbox_guest(cc_sandbox *sandbox); /* A reference, or NULL. */
CC_MUST_USE bool cc_sandbox_note_guest(cc_sandbox *sandbox, cc_guest *guest, cc_error *err);
void cc_sandbox_fail(cc_sandbox *sandbox, const cc_error *cause);

/* Leaves it, and its VM, to whichever broker takes it over. One that has ended stays ended. */
void cc_sandbox_let_go(cc_sandbox *sandbox);
bool cc_sandbox_was_let_go(cc_sandbox *sandbox);

/* change.c. Ends the guest that it has, waits for that, and frees its share of the quotas. */
void cc_sandbox_drop_guest(cc_sandbox *sandbox, const cc_error *cause);
void cc_sandbox_enter_pause(cc_sandbox *sandbox); /* Without recording it. */

/* registry.c. Given `twin`, adding fails with that set if one has the same idempotency key. */
CC_MUST_USE bool cc_registry_add(cc_sandbox *sandbox, cc_sandbox **twin, cc_error *err);
void cc_registry_remove(cc_sandbox *sandbox);
CC_MUST_USE bool cc_registry_reserve(cc_sandbox *sandbox, cc_error *err);
cc_sandbox *cc_registry_get(const cc_broker *broker, const char *id); /* In any state, or NULL. */

/* takeover.c. Adds the sandbox of a row, where its last broker left it. */
CC_MUST_USE bool cc_takeover_resume(const cc_broker *broker, const json_t *row, cc_error *err);

/* The same for a sandbox that no live broker has. Any other is left alone, without an error. */
CC_MUST_USE bool cc_takeover_claim(const cc_broker *broker, const char *id, cc_error *err);

/* keeper.c: the thread that notices what is due. */
CC_MUST_USE bool cc_keeper_start(cc_registry *registry, cc_error *err);
void cc_keeper_wake(const cc_registry *registry);
bool cc_keeper_must_expire(const cc_sandbox *sandbox); /* With the sandbox's lock held. */

#endif
