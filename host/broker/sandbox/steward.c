#include "host/broker/sandbox/steward.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "common/json_match.h"
#include "common/text.h"
#include "host/broker/hosts/hosts.h"
#include "host/broker/sandbox/internal.h"
#include "host/broker/sandbox/move.h"

#define DRAIN_TURN_MS 1000
#define PATROL_TURN_MS 10000
#define MOVES_AT_ONCE 32
#define MOVES_PER_HOST 4 /* So a host that stalls its saves holds up no other drain. */

static const cc_metric losses = {"cc_hosts_lost_total", "Hosts that Nomad stopped hearing from.",
                                 NULL};

typedef struct {
    atomic_bool busy; /* The rest is set before, and stays as it is while, this is true. */
    cc_sandbox *sandbox;
    char id[CC_SANDBOX_ID_SIZE];
    cc_host host;
} mover;

struct cc_steward {
    const cc_broker *broker;
    int stop; /* An eventfd. */
    cc_workers workers;
    mover movers[MOVES_AT_ONCE];
};

static bool rests(const cc_steward *steward, int pause_ms) {
    return poll(&(struct pollfd){steward->stop, POLLIN, 0}, 1, pause_ms) <= 0;
}

static void move(void *argument) {
    mover *self = argument;
    CC_AUTO(cc_sandbox) *sandbox = self->sandbox;
    cc_database *database = cc_sandbox_broker(sandbox)->state.database;
    cc_error err;
    cc_error account = {0};
    if (cc_ledger_note_move(database, self->host.id, self->id, CC_MOVE_BEGUN, "", &err)) {
        cc_move result = cc_sandbox_move(sandbox, self->host.id, &account);
        if (result != CC_MOVE_NEEDLESS) {
            cc_broker_log("sandbox %s: %s %s", self->id,
                          result == CC_MOVE_DONE ? "moved to" : "did not move:", account.message);
        }
        if (!cc_ledger_note_move(database, self->host.id, self->id, result, account.message,
                                 &err)) {
            cc_broker_log("sandbox %s: cannot record its move: %s", self->id, err.message);
        }
    }
    self->busy = false;
}

/* `were_busy` is from before the sandbox was listed: a move that ended since is not begun again. */
static void start_move(cc_steward *steward, bool were_busy[MOVES_AT_ONCE], const char *host,
                       const char *id) {
    size_t vacant = MOVES_AT_ONCE;
    size_t of_host = 0;
    for (size_t i = 0; i < MOVES_AT_ONCE; i++) {
        if (!were_busy[i]) {
            vacant = i;
        } else if (strcmp(steward->movers[i].id, id) == 0) {
            return;
        } else {
            of_host += strcmp(steward->movers[i].host.id, host) == 0;
        }
    }
    if (vacant == MOVES_AT_ONCE || of_host >= MOVES_PER_HOST) {
        return;
    }
    cc_error ignored;
    mover *self = &steward->movers[vacant];
    /* One that is not found here is another broker's to move. */
    if (!cc_host_set(&self->host, host, "") ||
        !cc_registry_find_any(steward->broker, id, &self->sandbox, &ignored)) {
        return;
    }
    CC_TEXT_COPY(self->id, id);
    self->busy = were_busy[vacant] = true;
    if (!cc_workers_start(&steward->workers, move, self, &ignored)) {
        cc_sandbox_release(self->sandbox);
        self->busy = false;
    }
}

static bool drain_once(cc_steward *steward, cc_error *err) {
    cc_database *database = steward->broker->state.database;
    bool were_busy[MOVES_AT_ONCE];
    for (size_t i = 0; i < MOVES_AT_ONCE; i++) {
        const mover *self = &steward->movers[i];
        were_busy[i] = self->busy;
        if (were_busy[i] && !cc_ledger_prolong_move(database, self->host.id, self->id, err)) {
            return false;
        }
    }
    CC_AUTO(json_t) *hosts = NULL;
    if (!cc_ledger_draining(database, &hosts, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const char *host = cc_json_text(json_array_get(hosts, i), "host");
        CC_AUTO(json_t) *rows = NULL;
        cc_warm_pool_evict(steward->broker->registry->pool, host);
        if (!cc_ledger_to_move(database, host, &rows, err)) {
            return false;
        }
        for (size_t j = 0; j < json_array_size(rows); j++) {
            start_move(steward, were_busy, host, cc_json_text(json_array_get(rows, j), "sandbox"));
        }
    }
    return true;
}

static void drain(void *steward) {
    cc_error ignored; /* The database is away, and the next turn will do. */
    while (rests(steward, DRAIN_TURN_MS)) {
        (void)drain_once(steward, &ignored);
    }
}

/* `lost` has the ids of those that are known to be. */
static bool report_losses(const cc_broker *broker, json_t **lost, cc_error *err) {
    CC_AUTO(json_t) *nodes = NULL;
    if (!cc_nodes_list(broker->hosts->nomad, &nodes, err)) {
        return false;
    }
    CC_AUTO(json_t) *earlier = *lost;
    *lost = json_object();
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *id = cc_json_text(node, "hostID");
        bool is_lost = cc_json_is(json_object_get(node, "status"), "lost");
        if (is_lost != (json_object_get(earlier, id) != NULL)) {
            cc_broker_log("the host %s (%s) is %s", cc_json_text(node, "name"), id,
                          is_lost ? "lost" : "back");
            cc_metrics_count(broker->metrics, &losses, NULL, is_lost);
        }
        if (is_lost) {
            (void)json_object_set_new(*lost, id, json_true());
        }
    }
    return true;
}

static void patrol(void *argument) {
    const cc_steward *steward = argument;
    const cc_broker *broker = steward->broker;
    CC_AUTO(json_t) *lost = NULL;
    bool failing = false;
    do {
        cc_error err;
        bool done = cc_jobs_sweep(broker->hosts->nomad, &err) && report_losses(broker, &lost, &err);
        if (!done && !failing) {
            cc_broker_log("cannot look after the fleet: %s", err.message);
        }
        failing = !done;
    } while (rests(steward, PATROL_TURN_MS));
}

bool cc_steward_start(const cc_broker *broker, cc_steward **out, cc_error *err) {
    if (broker->hosts->nomad == NULL) {
        return true;
    }
    CC_AUTO(cc_steward) *steward = malloc(sizeof *steward);
    if (steward == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *steward =
        (cc_steward){.broker = broker, .stop = eventfd(0, EFD_CLOEXEC), .workers = CC_WORKERS_NONE};
    if (steward->stop < 0) {
        return CC_FAIL_ERRNO(err, "cannot create an event");
    }
    if (!cc_workers_start(&steward->workers, drain, steward, err) ||
        !cc_workers_start(&steward->workers, patrol, steward, err)) {
        return false;
    }
    *out = CC_MOVE(steward);
    return true;
}

void cc_steward_free(cc_steward *steward) {
    if (steward == NULL) {
        return;
    }
    (void)eventfd_write(steward->stop, 1);
    cc_workers_wait(&steward->workers);
    cc_close(&steward->stop);
    free(steward);
}
