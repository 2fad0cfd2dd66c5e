/* The thread that notices what is due for each sandbox, and the chores that it starts for it. */
#include <poll.h>
#include <sys/eventfd.h>

#include "host/broker/sandbox/audit.h"
#include "host/broker/sandbox/hooks.h"
#include "host/broker/sandbox/record.h"
#include "host/broker/sandbox/recovery.h"

#define TURN_MS 250
#define PAUSE_RETRY_MS 20000
#define PAUSE_ATTEMPTS 3
#define FINISH_RETRY_MS 1000
#define SAMPLES_PER_TURN 16
#define SAMPLE_SPACING_MS 20 /* Within what the turns allow, so that every sandbox has its own. */
#define SANDBOXES_PER_REST_MS 64

static const cc_metric losses = {"cc_guests_lost_total", "Guests that ended unasked.", NULL};

typedef enum {
    NOTHING,
    FINISH,
    RECONNECT,
    MOURN,
    EXPIRE,
    IDLE,
    STOP,
} chore;

static bool may_pause(const cc_sandbox *sandbox) {
    return cc_deadline_left_ms(sandbox->next_pause) == 0;
}

bool cc_keeper_must_expire(const cc_sandbox *sandbox) {
    return sandbox->state == CC_SANDBOX_RUNNING && sandbox->end_ms <= cc_unix_ms() &&
           (may_pause(sandbox) || !sandbox->spec.auto_pause);
}

/* With the sandbox's lock held, for one that is running. */
static chore due_while_running(cc_sandbox *sandbox, bool stopping) {
    const cc_spec *spec = &sandbox->spec;
    if (cc_guest_state_now(sandbox->guest) == CC_GUEST_GONE) {
        /* Cutting the link again and again must not put off the timeout. */
        bool over = !spec->auto_pause && cc_keeper_must_expire(sandbox);
        return !cc_guest_was_cut(sandbox->guest) ? MOURN : over ? EXPIRE : RECONNECT;
    }
    if (stopping) {
        return STOP;
    }
    if (cc_keeper_must_expire(sandbox)) {
        return EXPIRE;
    }
    cc_deadline idle = {sandbox->active_ms + (int64_t)spec->idle_timeout_s * 1000};
    return spec->idle_timeout_s > 0 && sandbox->uses == 0 && may_pause(sandbox) &&
                   cc_deadline_left_ms(idle) == 0
               ? IDLE
               : NOTHING;
}

static chore due(cc_sandbox *sandbox, bool stopping) {
    if (sandbox->reconnecting) {
        return RECONNECT;
    }
    if (sandbox->changing) {
        return NOTHING;
    }
    if (sandbox->state == CC_SANDBOX_ENDED) {
        return cc_deadline_left_ms(sandbox->next_finish) == 0 ? FINISH : NOTHING;
    }
    return sandbox->state == CC_SANDBOX_RUNNING ? due_while_running(sandbox, stopping) : NOTHING;
}

static void note(cc_sandbox *sandbox, const char *tool, const char *detail) {
    cc_error err;
    if (!cc_sandbox_audit(sandbox, tool, NULL, &err, "%s", detail)) {
        cc_broker_log("sandbox %s: cannot log %s: %s", sandbox->id, tool, err.message);
    }
}

/* Fails, to be tried again, where another broker could take a kill for undone. Any other failure
 * to record is made good by whoever takes up the row next. */
static bool bury(cc_sandbox *sandbox, bool *taken) {
    const cc_broker *broker = sandbox->broker;
    cc_error err;
    bool recorded = cc_record_ending(sandbox, sandbox->cause.message, taken, &err);
    if (!recorded && broker->cluster != NULL) {
        *taken = cc_registry_is_closed(broker->registry);
        return *taken;
    }
    if (*taken) {
        return true;
    }
    cc_sandbox_drop_guest(sandbox, &sandbox->cause);
    cc_hook_ended(sandbox);
    note(sandbox, "sandbox.end", sandbox->cause.message);
    if (!recorded || !cc_record_ended(sandbox, &err)) {
        cc_broker_log("sandbox %s: cannot record its end: %s", sandbox->id, err.message);
    }
    cc_broker_log("sandbox %s: ended: %s", sandbox->id, sandbox->cause.message);
    return true;
}

static void finish(cc_sandbox *sandbox) {
    bool let_go = cc_sandbox_was_let_go(sandbox);
    bool finished = let_go || bury(sandbox, &let_go);
    if (finished) {
        cc_sandbox_drop_guest(sandbox, &sandbox->cause);
        cc_registry_remove(sandbox);
    }
    cc_sandbox_lock(sandbox);
    sandbox->let_go = let_go;
    sandbox->finished = finished;
    sandbox->next_finish = cc_deadline_in(FINISH_RETRY_MS);
    cc_sandbox_unlock(sandbox);
}

/* Returns whether it has fallen back to a snapshot, for `cause`. */
static bool mourn(cc_sandbox *sandbox, cc_error *cause) {
    cc_error err;
    if (cc_sandbox_check(sandbox, cause) || cc_sandbox_state_now(sandbox) != CC_SANDBOX_RUNNING) {
        return false;
    }
    /* A broker that was stalled finds its guests gone, but they are not lost. */
    bool clustered = sandbox->broker->cluster != NULL;
    if (clustered && !cc_record_check(sandbox, &err)) {
        cc_sandbox_let_go(sandbox);
        return false;
    }
    note(sandbox, "guest.lost", cause->message);
    cc_metrics_count(sandbox->broker->metrics, &losses, NULL, 1);
    if (!cc_hook_falls_back(sandbox, cause)) {
        cc_sandbox_fail(sandbox, cause);
        return false;
    }
    if (cc_sandbox_set_paused(sandbox, &err)) {
        return true;
    }
    /* Ending it would delete its snapshot. The next owner will find the guest lost again. */
    cc_broker_log("sandbox %s: cannot record it as paused: %s", sandbox->id, err.message);
    (clustered ? cc_sandbox_let_go : cc_sandbox_enter_pause)(sandbox);
    return false;
}

static void mourn_and_recover(cc_sandbox *sandbox) {
    cc_error cause;
    if (mourn(sandbox, &cause) && sandbox->spec.recover) {
        cc_sandbox_recover(sandbox, &cause);
    }
}

/* Waits anew for a guest whose link was cut. If this broker cannot, the next owner will. */
static void expect_again(cc_sandbox *sandbox, const cc_guest *cut) {
    cc_registry *registry = sandbox->broker->registry;
    cc_subject subject = cc_sandbox_subject(sandbox);
    CC_AUTO(json_t) *record = NULL;
    CC_AUTO(cc_guest) *guest = NULL;
    cc_error err;
    if (cc_registry_is_closed(registry) || !cc_guest_record(cut, &record, &err) ||
        !cc_guest_expect(&registry->fleet, record, &subject, &guest, &err)) {
        cc_sandbox_let_go(sandbox);
        return;
    }
    cc_sandbox_lock(sandbox);
    if (sandbox->let_go) {
        cc_guest_let_go(guest);
    } else if (sandbox->state == CC_SANDBOX_ENDED) {
        cc_guest_end(guest, &sandbox->cause);
    }
    cc_guest *earlier = sandbox->guest;
    sandbox->guest = guest;
    guest = earlier;
    cc_sandbox_unlock(sandbox);
}

static void reconnect(cc_sandbox *sandbox) {
    cc_error err;
    CC_AUTO(cc_guest) *earlier = cc_sandbox_guest(sandbox);
    if (cc_guest_was_cut(earlier)) {
        expect_again(sandbox, earlier);
    }
    CC_AUTO(cc_guest) *guest = cc_sandbox_guest(sandbox);
    if ((!cc_guest_await_ready(guest, -1, &err) || !cc_sandbox_note_guest(sandbox, guest, &err) ||
         !cc_hook_reconnected(sandbox, &err))) {
        cc_guest_end(guest, &err);
        if (cc_guest_await_gone(guest, -1, &err) && !cc_guest_was_cut(guest)) {
            mourn_and_recover(sandbox);
        }
    }
    cc_sandbox_touch(sandbox);
}

static bool pause_or_postpone(cc_sandbox *sandbox, const char *reason, bool memory, cc_error *err) {
    if (cc_hook_pause(sandbox, memory, reason, err)) {
        return true;
    }
    cc_broker_log("sandbox %s: cannot pause: %s", sandbox->id, err->message);
    cc_sandbox_lock(sandbox);
    sandbox->next_pause = cc_deadline_in(PAUSE_RETRY_MS);
    cc_sandbox_unlock(sandbox);
    return false;
}

static void give_up(cc_sandbox *sandbox, const char *reason, cc_error *failure) {
    CC_AUTO(cc_guest) *guest = cc_sandbox_guest(sandbox);
    cc_error_prepend(failure, "the sandbox could not be paused when %s", reason);
    if (guest != NULL) {
        cc_guest_end(guest, failure);
        (void)mourn(sandbox, &(cc_error){0});
    }
}

static void expire(cc_sandbox *sandbox) {
    cc_error err;
    const cc_spec *spec = &sandbox->spec;
    long long lived_s = (sandbox->end_ms - sandbox->running_ms) / 1000;
    if (!spec->auto_pause) {
        cc_error_set(&err, CC_ERR_TIMEOUT, "the sandbox reached its timeout of %lld s", lived_s);
        cc_sandbox_fail(sandbox, &err);
    } else if (!pause_or_postpone(sandbox, "it reached its timeout", spec->auto_pause_memory,
                                  &err) &&
               ++sandbox->failed_pauses >= PAUSE_ATTEMPTS) {
        give_up(sandbox, "it reached its timeout", &err);
    }
}

static void stop(cc_sandbox *sandbox) {
    cc_error err;
    const cc_spec *spec = &sandbox->spec;
    const char *reason = "the broker was stopped";
    bool pauses = (spec->auto_pause || spec->idle_timeout_s > 0) && !spec->attached;
    if (!pauses) {
        cc_sandbox_end(sandbox, reason);
    } else if (!pause_or_postpone(sandbox, reason, spec->auto_pause_memory, &err)) {
        give_up(sandbox, reason, &err);
    }
}

typedef struct {
    cc_sandbox_change change;
    chore chore;
} task;

static void do_chore(void *argument) {
    CC_AUTO_FREE task *self = argument;
    cc_sandbox *sandbox = self->change.sandbox;
    cc_error ignored;
    switch (self->chore) {
    case FINISH:
        finish(sandbox);
        break;
    case RECONNECT:
        reconnect(sandbox);
        break;
    case MOURN:
        mourn_and_recover(sandbox);
        break;
    case EXPIRE:
        expire(sandbox);
        break;
    case IDLE:
        (void)pause_or_postpone(sandbox, "it was idle", true, &ignored);
        break;
    default:
        stop(sandbox);
    }
    cc_sandbox_change_drop(&self->change);
}

/* With the sandbox's lock held. A chore is a change. One that cannot start is due again. */
static void start_chore(cc_registry *registry, cc_sandbox *sandbox, chore what) {
    cc_error ignored;
    task *self = malloc(sizeof *self);
    if (self == NULL) {
        return;
    }
    *self = (task){{cc_sandbox_retain(sandbox)}, what};
    if (cc_workers_start(&registry->chores, do_chore, self, &ignored)) {
        sandbox->changing = true;
        sandbox->reconnecting = false;
    } else {
        sandbox->references--;
        free(self);
    }
}

static void take_sample(void *argument) {
    CC_AUTO(cc_sandbox) *sandbox = argument;
    CC_AUTO(cc_guest) *guest = cc_sandbox_guest(sandbox);
    cc_error ignored;
    (void)!(guest != NULL && cc_sandbox_note_guest(sandbox, guest, &ignored)); /* If renewed. */
    cc_sandbox_sample(sandbox);
}

/* With the sandbox's lock held. */
static bool start_sample_if_due(cc_registry *registry, cc_sandbox *sandbox) {
    cc_error ignored;
    if (sandbox->state != CC_SANDBOX_RUNNING || sandbox->changing ||
        cc_deadline_left_ms(sandbox->next_sample) != 0) {
        return false;
    }
    int64_t cycle_ms = (int64_t)registry->count * SAMPLE_SPACING_MS;
    sandbox->next_sample =
        cc_deadline_in(cycle_ms > CC_SAMPLE_INTERVAL_MS ? cycle_ms : CC_SAMPLE_INTERVAL_MS);
    if (!cc_workers_start(&registry->chores, take_sample, cc_sandbox_retain(sandbox), &ignored)) {
        sandbox->references--;
    }
    return true;
}

/* Returns whether the broker is stopping. */
static bool make_round(cc_registry *registry, size_t *count) {
    size_t samples = 0;
    cc_sandbox *sandbox = NULL;
    (void)pthread_mutex_lock(&registry->lock);
    bool stopping = registry->closed;
    *count = registry->count;
    LIST_FOREACH(sandbox, &registry->sandboxes, in_registry) {
        cc_sandbox_lock(sandbox);
        chore what = due(sandbox, stopping && !registry->handing_over);
        if (what != NOTHING) {
            start_chore(registry, sandbox, what);
        }
        samples += samples < SAMPLES_PER_TURN && start_sample_if_due(registry, sandbox);
        cc_sandbox_unlock(sandbox);
    }
    (void)pthread_mutex_unlock(&registry->lock);
    return stopping;
}

static void keep(void *argument) {
    cc_registry *registry = argument;
    for (cc_deadline renewals = {0}; !registry->keeper_stops;) {
        size_t count = 0;
        if (!make_round(registry, &count)) {
            cc_warm_pool_tend(registry->pool);
        }
        if (cc_deadline_left_ms(renewals) == 0) {
            cc_fleet_renew(&registry->fleet);
            renewals = cc_deadline_in(TURN_MS / 2);
        }
        /* A round holds the registry for longer the more there are, so news must not bring one at
         * every moment. */
        (void)poll(NULL, 0, (int)(count / SANDBOXES_PER_REST_MS));
        eventfd_t ignored = 0;
        (void)poll(&(struct pollfd){registry->fleet.news, POLLIN, 0}, 1, TURN_MS);
        (void)eventfd_read(registry->fleet.news, &ignored);
    }
}

bool cc_keeper_start(cc_registry *registry, cc_error *err) {
    return cc_workers_start(&registry->keeper, keep, registry, err);
}

void cc_keeper_wake(const cc_registry *registry) {
    (void)eventfd_write(registry->fleet.news, 1);
}
