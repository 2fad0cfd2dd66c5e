#include "host/broker/sandbox/pool.h"

#include <string.h>

#include "host/broker/access/caller.h"
#include "host/broker/guest/control.h"
#include "host/broker/images/images.h"
#include "host/broker/sandbox/rehearsal.h"

#define KINDS_MAX 64
#define DEMAND_MS (15 * 60 * 1000) /* A kind that nobody asks for is then given up. */
#define SETTLE_MS 300              /* A boot would slow the new sandbox's first command. */
#define RETRY_MIN_MS 2000
#define RETRY_MAX_MS 300000
#define REVIEW_MS 2000
#define BOOTS_AT_ONCE 2
#define BOOT_TIMEOUT_S 600

typedef struct {
    json_t *order; /* NULL in a free slot. */
    cc_deadline wanted_until;
    cc_deadline next_boot;
    int64_t retry_ms;
} kind;

typedef struct {
    cc_guest *guest; /* NULL in a free slot. */
    kind *kind;
    bool warming;
} member;

struct cc_warm_pool {
    cc_fleet *fleet;
    json_t *pinned; /* The requests of --warm. */
    cc_deadline next_review;

    pthread_mutex_t lock; /* For the rest. Taken before a guest's. */
    kind kinds[KINDS_MAX];
    member members[];
};

static size_t capacity(const cc_warm_pool *pool) {
    return pool->fleet->settings.pool_max;
}

/* With a size of 0 there is no kind but those that the operator insisted on. */
static size_t size_of_kind(const cc_warm_pool *pool) {
    return pool->fleet->settings.pool_size > 0 ? pool->fleet->settings.pool_size : 1;
}

/* A guest holds nothing of a tenant's but its image, whose id covers all that is in it. A private
 * image's id is that of one import by one tenant. */
static bool same_kind(const json_t *left, const json_t *right) {
    return json_equal(json_object_get(left, "image_id"), json_object_get(right, "image_id")) &&
           json_equal(json_object_get(json_object_get(left, "request"), "cc"),
                      json_object_get(json_object_get(right, "request"), "cc"));
}

static bool read_pinned(const char *text, const char *tee, json_t **out, cc_error *err) {
    char copy[CC_IMAGE_NAME_SIZE + 32];
    (void)snprintf(copy, sizeof copy, "%s", text);
    char *rest = copy;
    const char *image = strsep(&rest, ",");
    const char *cpus_text = strsep(&rest, ",");
    uint64_t cpus = 1;
    uint64_t memory_mib = CC_SPEC_DEFAULT_MEMORY_MIB;
    CC_AUTO(json_t) *body = NULL;
    cc_spec spec;
    return (cpus_text == NULL || cc_number_parse(cpus_text, "CPUS", 1, INT32_MAX, &cpus, err)) &&
           (rest == NULL || cc_number_parse(rest, "MIB", 1, INT32_MAX, &memory_mib, err)) &&
           cc_json_pack(&body, err, "{s:s, s:{s:s, s:i, s:i}}", "templateID", image, "cc", "tee",
                        tee, "cpus", (int)cpus, "memoryMB", (int)memory_mib) &&
           cc_spec_read(body, &spec, err) && cc_spec_strip(&spec, out, err);
}

bool cc_warm_pool_new(cc_fleet *fleet, cc_warm_pool **out, cc_error *err) {
    const cc_sandbox_settings *settings = &fleet->settings;
    cc_warm_pool *pool = *out = calloc(1, sizeof *pool + settings->pool_max * sizeof(member));
    if (pool == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *pool =
        (cc_warm_pool){.fleet = fleet, .pinned = json_array(), .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < CC_WARM_MAX && settings->warm[i] != NULL; i++) {
        json_t *request = NULL;
        if (!read_pinned(settings->warm[i], settings->tee, &request, err)) {
            return CC_FAIL_CONTEXT(err, "--warm");
        }
        if (json_array_append_new(pool->pinned, request) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return true;
}

void cc_warm_pool_free(cc_warm_pool *pool) {
    if (pool == NULL) {
        return;
    }
    for (size_t i = 0; i < capacity(pool); i++) {
        cc_guest_release(pool->members[i].guest);
    }
    for (size_t i = 0; i < KINDS_MAX; i++) {
        json_decref(pool->kinds[i].order);
    }
    json_decref(pool->pinned);
    free(pool);
}

static void discard(member *self, const char *why) {
    cc_error cause;
    cc_error_set(&cause, CC_ERR_CONFLICT, "%s", why);
    cc_guest_end(self->guest, &cause);
    cc_guest_release(CC_MOVE(self->guest));
}

cc_guest *cc_warm_pool_take(cc_warm_pool *pool, const json_t *order) {
    cc_error ignored;
    cc_trust_stamp stamp;
    if (cc_warm_pool_ready(pool) == 0 ||
        !cc_trust_stamp_take(pool->fleet->broker, &stamp, &ignored)) {
        return NULL;
    }
    member *best = NULL;
    cc_guest *taken = NULL;
    (void)pthread_mutex_lock(&pool->lock);
    for (member *self = pool->members; self < pool->members + capacity(pool); self++) {
        if (self->guest != NULL && self->guest->offered && (best == NULL || !best->guest->warm) &&
            same_kind(self->kind->order, order) && cc_guest_is_fresh(self->guest, &stamp)) {
            best = self;
        }
    }
    if (best != NULL) {
        taken = CC_MOVE(best->guest);
        best->kind->next_boot = cc_deadline_in(SETTLE_MS);
        best->kind->retry_ms = 0;
    }
    (void)pthread_mutex_unlock(&pool->lock);
    return taken;
}

void cc_warm_pool_evict(cc_warm_pool *pool, const char *host) {
    (void)pthread_mutex_lock(&pool->lock);
    for (member *self = pool->members; self < pool->members + capacity(pool); self++) {
        if (self->guest != NULL && strcmp(cc_guest_host(self->guest).id, host) == 0) {
            discard(self, "its host is being drained");
        }
    }
    (void)pthread_mutex_unlock(&pool->lock);
}

/* Returns NULL if the pool has as many kinds as it can. */
static kind *want(cc_warm_pool *pool, json_t *order) {
    kind *found = NULL;
    for (kind *self = pool->kinds; self < pool->kinds + KINDS_MAX; self++) {
        if (self->order != NULL ? same_kind(self->order, order) : found == NULL) {
            found = self;
        }
    }
    if (found != NULL) {
        if (found->order == NULL) {
            *found = (kind){0};
        }
        json_decref(found->order);
        found->order = json_incref(order); /* The last to ask can surely find the image. */
        found->wanted_until = cc_deadline_in(DEMAND_MS);
    }
    return found;
}

void cc_warm_pool_note_demand(cc_warm_pool *pool, json_t *order, bool insisted) {
    size_t size = pool->fleet->settings.pool_size;
    (void)pthread_mutex_lock(&pool->lock);
    kind *wanted = size == 0 && !insisted ? NULL : want(pool, order);
    if (wanted != NULL) {
        wanted->next_boot = cc_deadline_in(SETTLE_MS);
    }
    (void)pthread_mutex_unlock(&pool->lock);
}

/* An image's name may move, and the image may not be there yet, so this is done again and again. */
static void want_pinned(cc_warm_pool *pool, json_t *request) {
    cc_error err;
    CC_AUTO(cc_image) image = {0};
    CC_AUTO(json_t) *order = NULL;
    if (cc_images_find(pool->fleet->broker, CC_OWNER_TENANT, cc_json_text(request, "templateID"),
                       &image, &err) &&
        cc_guest_order(request, CC_OWNER_TENANT, image.id, &order, &err)) {
        (void)pthread_mutex_lock(&pool->lock);
        (void)want(pool, order);
        (void)pthread_mutex_unlock(&pool->lock);
    } else if (pool->next_review.at_ms == 0) {
        cc_broker_log("--warm: %s", err.message);
    }
}

static void review(cc_warm_pool *pool) {
    for (size_t i = 0; i < json_array_size(pool->pinned); i++) {
        want_pinned(pool, json_array_get(pool->pinned, i));
    }
    pool->next_review = cc_deadline_in(REVIEW_MS);
    cc_error ignored;
    cc_trust_stamp stamp;
    if (cc_warm_pool_ready(pool) == 0 ||
        !cc_trust_stamp_take(pool->fleet->broker, &stamp, &ignored)) {
        return;
    }
    (void)pthread_mutex_lock(&pool->lock);
    for (member *self = pool->members; self < pool->members + capacity(pool); self++) {
        if (self->guest != NULL && cc_guest_state_now(self->guest) == CC_GUEST_READY &&
            !cc_guest_is_fresh(self->guest, &stamp)) {
            discard(self, "the releases or the attestation policy have changed");
        }
    }
    (void)pthread_mutex_unlock(&pool->lock);
}

static void back_off(kind *self) {
    self->retry_ms = self->retry_ms == 0             ? RETRY_MIN_MS
                     : self->retry_ms < RETRY_MAX_MS ? 2 * self->retry_ms
                                                     : self->retry_ms;
    self->next_boot = cc_deadline_in(self->retry_ms);
}

typedef struct {
    size_t of_kind[KINDS_MAX];
    size_t booting;
    member *vacancy;
} census;

static void warm(void *argument) {
    CC_AUTO(cc_guest) *guest = argument;
    CC_AUTO_CLOSE int stream = -1;
    cc_error err;
    if (!cc_guest_rehearse(guest, &err)) {
        cc_guest_end(guest, &err);
        return;
    }
    guest->offered = true;
    (void)!(cc_guest_open(guest, CC_SERVICE_CONTROL, &stream, &err) &&
            cc_guest_warm(stream, &err)); /* It only saves time. */
    guest->warm = true;
}

static void start_warming(cc_warm_pool *pool, member *self) {
    cc_error ignored;
    if (!self->warming && cc_guest_state_now(self->guest) == CC_GUEST_READY) {
        self->warming =
            cc_workers_start(&pool->fleet->workers, warm, cc_guest_retain(self->guest), &ignored);
        self->guest->references -= !self->warming;
    }
}

static census weed(cc_warm_pool *pool) {
    census count = {0};
    for (member *self = pool->members; self < pool->members + capacity(pool); self++) {
        if (self->guest != NULL && cc_deadline_left_ms(self->kind->wanted_until) == 0) {
            discard(self, "no sandbox of its kind has been asked for lately");
        }
        if (self->guest != NULL && cc_guest_state_now(self->guest) == CC_GUEST_GONE) {
            cc_guest_release(CC_MOVE(self->guest));
            back_off(self->kind);
        }
        if (self->guest == NULL) {
            count.vacancy = self;
        } else {
            count.of_kind[self->kind - pool->kinds]++;
            start_warming(pool, self);
            count.booting += cc_guest_state_now(self->guest) == CC_GUEST_STARTING;
        }
    }
    return count;
}

/* Forgets the kinds that are no longer wanted, and returns the one that has the fewest guests. */
static kind *neediest(cc_warm_pool *pool, const census *count) {
    kind *found = NULL;
    size_t fewest = size_of_kind(pool);
    for (size_t i = 0; i < KINDS_MAX; i++) {
        kind *self = &pool->kinds[i];
        if (count->of_kind[i] == 0 && cc_deadline_left_ms(self->wanted_until) == 0) {
            json_decref(CC_MOVE(self->order));
        }
        if (self->order != NULL && count->of_kind[i] < fewest &&
            cc_deadline_left_ms(self->next_boot) == 0) {
            found = self;
            fewest = count->of_kind[i];
        }
    }
    return found;
}

/* In a full pool, a kind that has no guest gets the place of one that was asked for longer ago. */
static void make_room(cc_warm_pool *pool, const kind *wanted) {
    member *oldest = NULL;
    int64_t until_ms = wanted->wanted_until.at_ms - (int64_t)2 * REVIEW_MS;
    for (member *self = pool->members; self < pool->members + capacity(pool); self++) {
        if (self->kind->wanted_until.at_ms < until_ms) {
            oldest = self;
            until_ms = self->kind->wanted_until.at_ms;
        }
    }
    if (oldest != NULL) {
        oldest->kind->wanted_until = cc_deadline_in(0);
    }
}

void cc_warm_pool_tend(cc_warm_pool *pool) {
    if (cc_deadline_left_ms(pool->next_review) == 0) {
        review(pool);
    }
    (void)pthread_mutex_lock(&pool->lock);
    census count = weed(pool);
    kind *wanted = neediest(pool, &count);
    if (wanted != NULL && count.vacancy == NULL && count.of_kind[wanted - pool->kinds] == 0) {
        make_room(pool, wanted);
    }
    CC_AUTO(json_t) *order = wanted == NULL ? NULL : json_incref(wanted->order);
    (void)pthread_mutex_unlock(&pool->lock);
    if (order == NULL || count.vacancy == NULL || count.booting >= BOOTS_AT_ONCE) {
        return;
    }
    /* Only this thread fills a vacancy or forgets a kind. */
    cc_error err;
    cc_guest *guest = NULL;
    cc_subject nobody_yet = {.tenant = CC_OWNER_TENANT};
    bool started =
        cc_guest_start(pool->fleet, order, &nobody_yet, BOOT_TIMEOUT_S, true, &guest, &err);
    (void)pthread_mutex_lock(&pool->lock);
    *count.vacancy = (member){.guest = guest, .kind = wanted};
    if (!started) {
        cc_broker_log("cannot fill the pool: %s", err.message);
        back_off(wanted);
    }
    (void)pthread_mutex_unlock(&pool->lock);
}

size_t cc_warm_pool_ready(cc_warm_pool *pool) {
    size_t ready = 0;
    (void)pthread_mutex_lock(&pool->lock);
    for (member *self = pool->members; self < pool->members + capacity(pool); self++) {
        ready += self->guest != NULL && cc_guest_state_now(self->guest) == CC_GUEST_READY;
    }
    (void)pthread_mutex_unlock(&pool->lock);
    return ready;
}

size_t cc_warm_pool_lacking(cc_warm_pool *pool) {
    size_t wanted = 0;
    size_t ready = 0;
    (void)pthread_mutex_lock(&pool->lock);
    for (member *self = pool->members; self < pool->members + capacity(pool); self++) {
        ready += self->guest != NULL && self->guest->warm;
    }
    for (size_t i = 0; i < KINDS_MAX; i++) {
        wanted += pool->kinds[i].order == NULL ? 0 : size_of_kind(pool);
    }
    (void)pthread_mutex_unlock(&pool->lock);
    wanted = wanted < capacity(pool) ? wanted : capacity(pool);
    return wanted > ready ? wanted - ready : 0;
}
