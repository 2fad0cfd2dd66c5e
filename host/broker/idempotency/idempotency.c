#include "host/broker/idempotency/idempotency.h"

#include <poll.h>

#include "common/json_match.h"
#include "common/random_hex.h"

#define RECORDS_MAX 10000 /* These two for a lineage. */
#define RESULTS_MAX ((json_int_t)64 << 20)
#define KEPT_MS ((int64_t)24 * 3600 * 1000)
#define WAIT_MS ((int64_t)3600 * 1000)
#define PURPOSE_SIZE (sizeof "idempotency " + CC_AUDIT_DIGEST_SIZE)
#define MINE " WHERE id = $1 AND holder = $2"

static const char *purpose_of(const char *id, char out[PURPOSE_SIZE]) {
    (void)snprintf(out, PURPOSE_SIZE, "idempotency %s", id);
    return out;
}

static const char *lineage_of(const cc_subject *subject) {
    return subject->lineage == NULL ? subject->sandbox : subject->lineage;
}

static bool name_record(const cc_state *state, const cc_idempotency_request *request,
                        char out[CC_AUDIT_DIGEST_SIZE], cc_error *err) {
    const cc_subject *who = request->subject;
    cc_bytes key = cc_bytes_of_text(request->key);
    CC_AUTO(json_t) *parts = NULL;
    CC_AUTO(cc_buffer) text = {0};
    if (key.len == 0 || key.len > CC_IDEMPOTENCY_KEY_MAX || !cc_text_is_printable(key)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "an idempotency key is from 1 to %d characters of printable ASCII",
                       CC_IDEMPOTENCY_KEY_MAX);
    }
    return cc_json_pack(&parts, err, "[s s s s s s]", "idempotency 1", who->tenant, who->user,
                        lineage_of(who), request->service, request->key) &&
           cc_json_dump(parts, JSON_COMPACT, &text, err) &&
           cc_audit_digest(state, cc_buffer_bytes(&text), out, err);
}

static bool count_records(cc_database *database, const char *lineage, bool *full, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    bool counted =
        cc_database_get(database, "SELECT count(*) AS records FROM idempotency WHERE lineage = $1",
                        json_pack("[s]", lineage), &row, err);
    *full = cc_json_integer(row, "records") >= RECORDS_MAX;
    return counted;
}

/* A record of an unknown outcome never gives way. */
static bool make_room(cc_database *database, const char *lineage, cc_error *err) {
    bool full = false;
    return count_records(database, lineage, &full, err) &&
           (!full ||
            (cc_database_run(database,
                             "DELETE FROM idempotency WHERE lineage = $1 AND state IN ('reserved', "
                             "'done') AND created_ms < $2",
                             json_pack("[s I]", lineage, (json_int_t)(cc_unix_ms() - KEPT_MS)),
                             NULL, err) &&
             count_records(database, lineage, &full, err))) &&
           (!full ||
            CC_FAIL(err, CC_ERR_LIMIT, "a sandbox and its forks may use %d idempotency keys a day",
                    RECORDS_MAX));
}

static bool is(const json_t *row, const char *state) {
    return cc_json_is(json_object_get(row, "state"), state);
}

static bool is_held_here(const cc_broker *broker, const json_t *row) {
    return (is(row, "reserved") || is(row, "sent")) &&
           cc_json_is(json_object_get(row, "run"), broker->run_id);
}

/* *first is NULL if the claim was granted. A key that another process reserved is taken over: it
 * has sent nothing, and if it lives, its commit will fail. */
static bool reserve(const cc_idempotency *claim, const char *lineage, const char *digest,
                    json_t **first, cc_error *err) {
    const cc_broker *broker = claim->broker;
    cc_database *database = broker->state.database;
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *row = NULL;
    if (!cc_transaction_begin(&transaction, database, CC_COMMIT_LAZY, err) ||
        !cc_database_get(database,
                         "SELECT digest, state, run, sealed FROM idempotency WHERE id = $1",
                         json_pack("[s]", claim->id), &row, err)) {
        return false;
    }
    if (row != NULL && (!is(row, "reserved") || is_held_here(broker, row))) {
        *first = CC_MOVE(row);
        return cc_transaction_commit(&transaction, err);
    }
    return (row != NULL || make_room(database, lineage, err)) &&
           cc_database_run(
               database,
               "INSERT INTO idempotency (id, lineage, digest, state, run, holder, result_size, "
               "created_ms, sealed) "
               "VALUES ($1, $2, $3, 'reserved', $4, $5, 0, $6, '') "
               "ON CONFLICT (id) DO UPDATE SET digest = $3, run = $4, holder = $5, created_ms = $6",
               json_pack("[s s s s s I]", claim->id, lineage, digest, broker->run_id, claim->holder,
                         (json_int_t)cc_unix_ms()),
               NULL, err) &&
           cc_transaction_commit(&transaction, err);
}

static bool recall(const cc_idempotency *claim, const json_t *first, cc_secret **replay,
                   cc_error *err) {
    const char *sealed = cc_json_text(first, "sealed");
    char purpose[PURPOSE_SIZE];
    if (!is(first, "done")) {
        return CC_FAIL(err, CC_ERR_CONFLICT,
                       "the outcome of the first call with this idempotency key is unknown, so it "
                       "is not repeated: "
                       "find out whether it took effect, and use a new key only if it did not");
    }
    return *sealed == '\0' ? CC_FAIL(err, CC_ERR_CONFLICT,
                                     "the first call with this idempotency key was made, so it is "
                                     "not repeated; its result is not kept")
                           : cc_vault_unseal(claim->broker->state.vault,
                                             purpose_of(claim->id, purpose), sealed, replay, err);
}

bool cc_idempotency_begin(cc_idempotency *claim, const cc_broker *broker,
                          const cc_idempotency_request *request, const cc_waiter *waiter,
                          cc_secret **replay, cc_error *err) {
    cc_idempotency wanted = {.broker = broker};
    char digest[CC_AUDIT_DIGEST_SIZE];
    if (!name_record(&broker->state, request, wanted.id, err) ||
        !cc_random_hex(wanted.holder, sizeof wanted.holder, err) ||
        !cc_audit_digest(&broker->state, request->arguments, digest, err)) {
        return false;
    }
    for (cc_deadline end = cc_deadline_in(WAIT_MS); cc_deadline_left_ms(end) > 0;
         (void)poll(NULL, 0, CC_WAITER_TICK_MS)) {
        CC_AUTO(json_t) *first = NULL;
        if (!reserve(&wanted, lineage_of(request->subject), digest, &first, err)) {
            return false;
        }
        if (first == NULL) {
            *claim = wanted;
            return true;
        }
        if (!cc_json_is(json_object_get(first, "digest"), digest)) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED,
                           "this idempotency key was used with other arguments: use a new key for "
                           "each new call");
        }
        if (!is_held_here(broker, first)) {
            return recall(&wanted, first, replay, err);
        }
        if (!waiter->tick(waiter->context, NULL, err)) {
            return false;
        }
    }
    return CC_FAIL(err, CC_ERR_CONFLICT,
                   "the first call with this idempotency key has not ended yet");
}

bool cc_idempotency_commit(cc_idempotency *claim, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (claim->broker == NULL) {
        return true;
    }
    claim->committed =
        cc_database_get(claim->broker->state.database,
                        "UPDATE idempotency SET state = 'sent'" MINE " RETURNING id",
                        json_pack("[s s]", claim->id, claim->holder), &row, err) &&
        (row != NULL || CC_FAIL(err, CC_ERR_CONFLICT,
                                "a later call with this idempotency key has taken its place"));
    return claim->committed;
}

/* The oldest results go. Their records stay, so those calls are still not repeated. */
static bool shed_results(cc_database *database, const char *lineage, cc_error *err) {
    return cc_database_run(
        database,
        "UPDATE idempotency SET sealed = '', result_size = 0 WHERE id IN (SELECT id FROM "
        "(SELECT id, sum(result_size) OVER (ORDER BY created_ms DESC, id) AS newer FROM "
        "idempotency "
        "WHERE lineage = $1 AND result_size > 0) AS kept WHERE newer > CAST($2 AS BIGINT))",
        json_pack("[s I]", lineage, RESULTS_MAX), NULL, err);
}

static bool store_result(const cc_idempotency *claim, cc_bytes result, cc_error *err) {
    const cc_state *state = &claim->broker->state;
    char purpose[PURPOSE_SIZE];
    CC_AUTO(cc_buffer) sealed = {0};
    CC_AUTO(json_t) *row = NULL;
    CC_AUTO(cc_transaction) transaction = {0};
    result.len = result.len > CC_IDEMPOTENCY_RESULT_MAX ? 0 : result.len;
    return (result.len == 0 ||
            cc_vault_seal(state->vault, purpose_of(claim->id, purpose), result, &sealed, err)) &&
           cc_transaction_begin(&transaction, state->database, CC_COMMIT_DURABLE, err) &&
           cc_database_get(
               state->database,
               "UPDATE idempotency SET state = 'done', sealed = $3, result_size = $4" MINE
               " RETURNING lineage",
               json_pack("[s s s I]", claim->id, claim->holder, cc_buffer_text(&sealed),
                         (json_int_t)result.len),
               &row, err) &&
           shed_results(state->database, cc_json_text(row, "lineage"), err) &&
           cc_transaction_commit(&transaction, err);
}

static void give_up(cc_idempotency *claim, const char *sql) {
    cc_error err;
    if (claim->broker != NULL &&
        !cc_database_run(claim->broker->state.database, sql,
                         json_pack("[s s]", claim->id, claim->holder), NULL, &err)) {
        cc_broker_log("an idempotency key stays in use: %s", err.message);
    }
    *claim = (cc_idempotency){0};
}

void cc_idempotency_finish(cc_idempotency *claim, cc_bytes result) {
    cc_error err;
    if (claim->broker != NULL && !store_result(claim, result, &err)) {
        cc_broker_log("the result of a call with an idempotency key is lost: %s", err.message);
        cc_idempotency_drop(claim);
    }
    *claim = (cc_idempotency){0};
}

void cc_idempotency_release(cc_idempotency *claim) {
    give_up(claim, "DELETE FROM idempotency" MINE);
}

void cc_idempotency_drop(cc_idempotency *claim) {
    if (claim->committed) {
        give_up(claim, "UPDATE idempotency SET state = 'unknown'" MINE " AND state = 'sent'");
    } else {
        cc_idempotency_release(claim);
    }
}

bool cc_idempotency_tidy(cc_database *database, cc_error *err) {
    return cc_database_run(
        database,
        "DELETE FROM idempotency WHERE created_ms < $1 "
        "AND lineage NOT IN (SELECT lineage FROM sandboxes WHERE state <> 'ended') "
        "AND lineage NOT IN (SELECT lineage FROM snapshots)",
        json_pack("[I]", (json_int_t)(cc_unix_ms() - KEPT_MS)), NULL, err);
}
