#include "host/broker/sandbox/succession.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "host/broker/sandbox/record.h"

#define CLAIMS_PER_TURN 256
#define WATCH_MS 100
#define HAND_OVER_MS 60000

struct cc_succession {
    const cc_broker *broker;
    int stop; /* An eventfd. */
    cc_workers workers;
};

static bool rest(const cc_succession *succession, int64_t time_ms) {
    return poll(&(struct pollfd){succession->stop, POLLIN, 0}, 1, (int)time_ms) <= 0;
}

/* Lets go of the sandboxes that this broker has no right to; or with `all`, of all. */
static void let_go(const cc_broker *broker, bool all) {
    cc_registry *registry = broker->registry;
    char term[CC_TERM_SIZE];
    cc_sandbox *sandbox = NULL;
    (void)pthread_mutex_lock(&registry->lock);
    bool keeps = cc_cluster_term(broker->cluster, term) && !all;
    LIST_FOREACH(sandbox, &registry->sandboxes, in_registry) {
        if (!keeps || strcmp(sandbox->owner, term) != 0) {
            cc_sandbox_let_go(sandbox);
        }
    }
    (void)pthread_mutex_unlock(&registry->lock);
}

/* It has a thread of its own, since it must act when every query hangs. */
static void watch(void *argument) {
    const cc_succession *succession = argument;
    while (rest(succession, WATCH_MS)) {
        let_go(succession->broker, false);
    }
}

/* The ids of this broker's sandboxes, as an object's keys. It may lack some. */
static json_t *own_ids(const cc_broker *broker) {
    cc_error ignored;
    CC_AUTO(cc_sandbox_list) own = {0};
    json_t *ids = json_object();
    (void)!cc_registry_list(broker, NULL, &own, &ignored);
    for (size_t i = 0; i < own.count; i++) {
        (void)json_object_set_new(ids, own.items[i]->id, json_true());
    }
    return ids;
}

/* Takes `parameters`. One that cannot be taken does not hold up the others. */
static bool claim_all(const cc_broker *broker, const char *sql, json_t *parameters, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_database_run(broker->state.database, sql, parameters, &rows, err)) {
        return false;
    }
    CC_AUTO(json_t) *own = own_ids(broker);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *id = cc_json_text(json_array_get(rows, i), "id");
        if (json_object_get(own, id) != NULL || cc_takeover_claim(broker, id, err)) {
            continue;
        }
        if (err->code == CC_ERR_UNAVAILABLE) {
            return false;
        }
        cc_broker_log("sandbox %s is left out: %s", id, err->message);
    }
    return true;
}

static bool forget_if_empty(cc_database *database, const char *term, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return cc_transaction_begin(&transaction, database, CC_COMMIT_LAZY, err) &&
           cc_database_run(database,
                           "DELETE FROM brokers WHERE term = $1 AND alive = 0 AND NOT EXISTS"
                           " (SELECT 1 FROM sandboxes WHERE owner = $1 AND state <> 'ended')",
                           json_pack("[s]", term), NULL, err) &&
           cc_transaction_commit(&transaction, err);
}

/* Until the grace is over, a running sandbox goes to the broker that its launcher dials. */
static bool inherit(const cc_broker *broker, cc_error *err) {
    cc_roster roster;
    cc_cluster_roster(broker->cluster, &roster);
    bool going = true;
    for (size_t i = 0; going && i < roster.count; i++) {
        const cc_cluster_member *member = &roster.members[i];
        going = member->alive ||
                (claim_all(broker,
                           "SELECT id FROM sandboxes WHERE owner = $1 AND state <> 'ended'"
                           " AND state <> $2 LIMIT $3",
                           json_pack("[ssi]", member->term, member->overdue ? "" : "running",
                                     CLAIMS_PER_TURN),
                           err) &&
                 forget_if_empty(broker->state.database, member->term, err));
    }
    return going;
}

static bool end_condemned(const cc_broker *broker, const char *term, cc_error *err) {
    CC_AUTO(json_t) *rows = NULL;
    if (!cc_database_run(broker->state.database,
                         "SELECT id, cause FROM sandboxes WHERE owner = $1 AND state <> 'ended'"
                         " AND cause IS NOT NULL",
                         json_pack("[s]", term), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        CC_AUTO(cc_sandbox) *sandbox = cc_registry_get(broker, cc_json_text(row, "id"));
        if (sandbox != NULL) {
            cc_sandbox_end(sandbox, cc_json_text(row, "cause"));
        }
    }
    return true;
}

/* Those that it let go of while the database was away, or whose commit it never heard of. */
static bool take_back(const cc_broker *broker, const char *term, cc_error *err) {
    return claim_all(broker, "SELECT id FROM sandboxes WHERE owner = $1 AND state <> 'ended'",
                     json_pack("[s]", term), err);
}

static void tend(void *argument) {
    const cc_succession *succession = argument;
    const cc_broker *broker = succession->broker;
    int64_t beat_ms = cc_cluster_lease_ms(broker->cluster) / CC_BEATS_PER_LEASE;
    bool failing = false;
    for (unsigned turn = 1; rest(succession, beat_ms); turn++) {
        char term[CC_TERM_SIZE];
        cc_error err;
        if (!cc_cluster_term(broker->cluster, term) || cc_registry_is_closed(broker->registry)) {
            continue;
        }
        bool done = end_condemned(broker, term, &err) && inherit(broker, &err) &&
                    (turn % CC_BEATS_PER_LEASE != 0 || take_back(broker, term, &err));
        if (!done && !failing) {
            cc_broker_log("cannot look after the cluster's sandboxes: %s", err.message);
        }
        failing = !done;
    }
}

bool cc_succession_start(const cc_broker *broker, cc_succession **out, cc_error *err) {
    cc_succession *succession = *out = malloc(sizeof *succession);
    if (succession == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *succession = (cc_succession){broker, eventfd(0, EFD_CLOEXEC), CC_WORKERS_NONE};
    return (succession->stop >= 0 || CC_FAIL_ERRNO(err, "cannot create an event")) &&
           cc_workers_start(&succession->workers, watch, succession, err) &&
           cc_workers_start(&succession->workers, tend, succession, err);
}

void cc_succession_free(cc_succession *succession) {
    if (succession != NULL) {
        (void)eventfd_write(succession->stop, 1);
        cc_workers_wait(&succession->workers);
        cc_close(&succession->stop);
        free(succession);
    }
}

bool cc_succession_has_successor(const cc_broker *broker) {
    char term[CC_TERM_SIZE];
    cc_error ignored;
    CC_AUTO(json_t) *row = NULL;
    (void)cc_cluster_term(broker->cluster, term);
    return !cc_database_get(broker->state.database,
                            "SELECT term FROM brokers WHERE alive = 1 AND term <> $1 LIMIT 1",
                            json_pack("[s]", term), &row, &ignored) ||
           row != NULL;
}

static bool is_at_rest(cc_registry *registry) {
    bool resting = true;
    cc_sandbox *sandbox = NULL;
    (void)pthread_mutex_lock(&registry->lock);
    LIST_FOREACH(sandbox, &registry->sandboxes, in_registry) {
        cc_sandbox_lock(sandbox);
        resting &= !sandbox->changing && sandbox->state != CC_SANDBOX_ENDED;
        cc_sandbox_unlock(sandbox);
    }
    (void)pthread_mutex_unlock(&registry->lock);
    return resting;
}

void cc_succession_hand_over(const cc_broker *broker) {
    cc_deadline deadline = cc_deadline_in(HAND_OVER_MS);
    while (!is_at_rest(broker->registry) && cc_deadline_left_ms(deadline) > 0) {
        (void)poll(NULL, 0, WATCH_MS);
    }
    cc_broker_log("handing the sandboxes over to the other brokers");
    let_go(broker, true);
    cc_cluster_leave(broker->cluster);
}
