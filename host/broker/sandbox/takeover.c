#include "host/broker/sandbox/takeover.h"

#include "common/json_match.h"
#include "common/text.h"
#include "host/broker/sandbox/audit.h"
#include "host/broker/sandbox/hooks.h"
#include "host/broker/sandbox/record.h"

#define WITH_OWNER                                                                                 \
    "SELECT s.id, s.state, b.term, b.name, b.address, b.alive FROM sandboxes s"                    \
    " LEFT JOIN brokers b ON b.term = s.owner"

static const cc_metric takeovers = {"cc_takeovers_total", "Sandboxes taken over, by state.",
                                    "state"};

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

static bool is_in(const json_t *row, const char *state) {
    return cc_json_is(json_object_get(row, "state"), state);
}

bool cc_takeover_resume(const cc_broker *broker, const json_t *row, cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    if (!cc_record_load(broker, row, &sandbox, err)) {
        return false;
    }
    cc_error cause = {CC_ERR_UNAVAILABLE, "the broker ended before the sandbox had started"};
    if (json_is_string(json_object_get(row, "cause"))) {
        cc_sandbox_end(sandbox, cc_json_text(row, "cause"));
    } else if (is_in(row, "paused") && !sandbox->spec.attached) {
        sandbox->state = CC_SANDBOX_PAUSED;
    } else if (!is_in(row, "running") ||
               !(expect_guest(sandbox, row, &cause) || fall_back(sandbox, &cause))) {
        cc_sandbox_fail(sandbox, &cause);
    }
    if (cc_registry_add(sandbox, NULL, err)) {
        return true;
    }
    /* Or its guest would come back, and serve nobody for ever. */
    if (broker->cluster != NULL) {
        cc_sandbox_let_go(sandbox);
    }
    cc_sandbox_fail(sandbox, err);
    return false;
}

static bool log_claim(const cc_broker *broker, const json_t *row, const char *term, cc_error *err) {
    cc_cluster_member self = cc_cluster_find(broker->cluster, term);
    char detail[CC_BROKER_NAME_SIZE + 64];
    (void)snprintf(detail, sizeof detail, "%s, by the broker %s, epoch %lld",
                   cc_json_text(row, "state"), self.name, cc_json_integer(row, "epoch"));
    cc_subject subject = {.tenant = cc_json_text(row, "tenant"),
                          .user = cc_json_text(row, "creator"),
                          .thread = json_string_value(json_object_get(row, "thread")),
                          .sandbox = cc_json_text(row, "id"),
                          .lineage = cc_json_text(row, "lineage")};
    cc_audit_event event = {.subject = &subject,
                            .tool = "sandbox.takeover",
                            .decision = CC_DECISION_ALLOW,
                            .effect = CC_EFFECT_WRITE,
                            .detail = detail};
    cc_metrics_count(broker->metrics, &takeovers, is_in(row, "running") ? "running" : "other", 1);
    return cc_audit_write(&broker->state, &event, NULL, err);
}

static bool has_room(cc_registry *registry, cc_error *err) {
    (void)pthread_mutex_lock(&registry->lock);
    bool open = !registry->closed && registry->count < CC_SANDBOXES_MAX;
    (void)pthread_mutex_unlock(&registry->lock);
    return open || CC_FAIL(err, CC_ERR_UNAVAILABLE, "this broker is stopping, or is full");
}

/* A row of this broker's own term is claimed too, if the broker has let go of its sandbox. */
static bool claim_row(const cc_broker *broker, const char *id, json_t **row, cc_error *err) {
    cc_database *database = broker->state.database;
    CC_AUTO(cc_transaction) transaction = {0};
    char term[CC_TERM_SIZE];
    return (cc_cluster_term(broker->cluster, term) ||
            CC_FAIL(err, CC_ERR_UNAVAILABLE, "this broker has not renewed its lease")) &&
           has_room(broker->registry, err) &&
           cc_transaction_begin(&transaction, database, CC_COMMIT_DURABLE, err) &&
           cc_cluster_check_term(broker, term, err) &&
           cc_database_get(
               database,
               "UPDATE sandboxes SET owner = $2, epoch = epoch + 1,"
               " counted = CASE WHEN state = 'running' THEN 1 ELSE 0 END"
               " WHERE id = $1 AND state <> 'ended' AND NOT EXISTS (SELECT 1 FROM brokers"
               "  WHERE term = sandboxes.owner AND alive = 1 AND term <> $2) RETURNING *",
               json_pack("[ss]", id, term), row, err) &&
           (*row == NULL ||
            (cc_hook_taken_over(broker, id, err) && log_claim(broker, *row, term, err))) &&
           cc_transaction_commit(&transaction, err);
}

static bool has(const cc_broker *broker, const char *id) {
    CC_AUTO(cc_sandbox) *sandbox = cc_registry_get(broker, id);
    return sandbox != NULL;
}

bool cc_takeover_claim(const cc_broker *broker, const char *id, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    (void)pthread_mutex_lock(&broker->registry->claims);
    bool done = has(broker, id) || (claim_row(broker, id, &row, err) &&
                                    (row == NULL || cc_takeover_resume(broker, row, err)));
    (void)pthread_mutex_unlock(&broker->registry->claims);
    return done;
}

static bool is_self(const cc_broker *broker, const cc_cluster_member *member) {
    char term[CC_TERM_SIZE];
    (void)cc_cluster_term(broker->cluster, term);
    return strcmp(member->term, term) == 0;
}

cc_stray cc_takeover_meet(const cc_broker *broker, const uint8_t credential_sha256[32]) {
    cc_error err;
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(broker->state.database, WITH_OWNER " WHERE s.credential_sha256 = $1",
                         json_pack("[o]", cc_json_hex((cc_bytes){credential_sha256, 32})), &row,
                         &err)) {
        return CC_STRAY_LATER;
    }
    if (row == NULL) {
        return CC_STRAY_UNWANTED;
    }
    const char *id = cc_json_text(row, "id");
    if (broker->cluster == NULL) {
        CC_AUTO(cc_sandbox) *sandbox = cc_registry_get(broker, id);
        bool wanted = sandbox != NULL ? cc_sandbox_state_now(sandbox) == CC_SANDBOX_RUNNING
                                      : cc_registry_is_closed(broker->registry);
        return wanted ? CC_STRAY_LATER : CC_STRAY_UNWANTED;
    }
    cc_cluster_member owner = cc_cluster_member_of(row);
    bool vacant = !has(broker, id) && (!owner.alive || is_self(broker, &owner));
    return vacant && cc_takeover_claim(broker, id, &err) && has(broker, id) ? CC_STRAY_AWAITED
                                                                            : CC_STRAY_LATER;
}

bool cc_takeover_locate(const cc_broker *broker, const char *id, bool *here,
                        cc_cluster_member *owner, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(broker->state.database,
                         WITH_OWNER " WHERE s.id = $1 AND s.state IN ('running', 'paused')",
                         json_pack("[s]", id), &row, err)) {
        return false;
    }
    *owner = cc_cluster_member_of(row);
    bool ours = owner->alive && is_self(broker, owner);
    *here = row == NULL || (ours && has(broker, id));
    if (*here || (owner->alive && !ours)) {
        return true;
    }
    /* Taking a running one would strand a launcher that cannot reach this broker. */
    bool takes = ours || is_in(row, "paused");
    return (!takes || cc_takeover_claim(broker, id, err)) &&
           CC_FAIL(err, CC_ERR_UNAVAILABLE, CC_MOVING_TEXT);
}
