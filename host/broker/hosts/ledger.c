#include "host/broker/hosts/ledger.h"

#include <string.h>

#include "common/clock.h"

#define ABANDONED_MS 60000
#define PLACED "placements JOIN sandboxes ON sandboxes.id = placements.sandbox"
#define MOVE_OF_PLACED                                                                             \
    "SELECT 1 FROM moves WHERE moves.host = placements.host AND moves.sandbox = "                  \
    "placements.sandbox"

bool cc_ledger_place(cc_database *database, const char *sandbox, const char *host, cc_error *err) {
    return cc_database_run(database,
                           "INSERT INTO placements (sandbox, host) VALUES ($1, $2)"
                           " ON CONFLICT (sandbox) DO UPDATE SET host = excluded.host",
                           json_pack("[ss]", sandbox, host), NULL, err);
}

bool cc_ledger_forget(cc_database *database, const char *sandbox, cc_error *err) {
    return cc_database_run(database, "DELETE FROM placements WHERE sandbox = $1",
                           json_pack("[s]", sandbox), NULL, err);
}

bool cc_ledger_count(cc_database *database, json_t **rows, cc_error *err) {
    return cc_database_run(database,
                           "SELECT placements.host AS host, count(*) AS running FROM " PLACED
                           " WHERE sandboxes.state = 'running' GROUP BY placements.host",
                           json_array(), rows, err);
}

bool cc_ledger_set_draining(cc_database *database, const char *host, bool draining, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    return cc_transaction_begin(&transaction, database, CC_COMMIT_DURABLE, err) &&
           cc_database_run(database,
                           "DELETE FROM moves WHERE host = $1"
                           " AND (state <> 'moving' OR seen_ms < $2)",
                           json_pack("[sI]", host, (json_int_t)cc_unix_ms() - ABANDONED_MS), NULL,
                           err) &&
           cc_database_run(database,
                           draining ? "INSERT INTO drains (host) VALUES ($1) ON CONFLICT DO NOTHING"
                                    : "DELETE FROM drains WHERE host = $1",
                           json_pack("[s]", host), NULL, err) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_ledger_draining(cc_database *database, json_t **rows, cc_error *err) {
    return cc_database_run(database, "SELECT host FROM drains", json_array(), rows, err);
}

bool cc_ledger_to_move(cc_database *database, const char *host, json_t **rows, cc_error *err) {
    return cc_database_run(database,
                           "SELECT placements.sandbox AS sandbox FROM " PLACED
                           " WHERE placements.host = $1 AND sandboxes.state = 'running'"
                           " AND NOT EXISTS (" MOVE_OF_PLACED " AND moves.state = 'failed')",
                           json_pack("[s]", host), rows, err);
}

bool cc_ledger_note_move(cc_database *database, const char *host, const char *sandbox, cc_move move,
                         const char *detail, cc_error *err) {
    static const char *const states[] = {[CC_MOVE_BEGUN] = "moving",
                                         [CC_MOVE_DONE] = "moved",
                                         [CC_MOVE_FAILED] = "failed",
                                         [CC_MOVE_PAUSED] = "paused"};
    if (move == CC_MOVE_NEEDLESS) {
        return cc_database_run(database, "DELETE FROM moves WHERE host = $1 AND sandbox = $2",
                               json_pack("[ss]", host, sandbox), NULL, err);
    }
    return cc_database_run(
        database,
        "INSERT INTO moves (host, sandbox, state, detail, seen_ms) VALUES ($1, $2, $3, $4, $5)"
        " ON CONFLICT (host, sandbox) DO UPDATE"
        " SET state = excluded.state, detail = excluded.detail, seen_ms = excluded.seen_ms",
        json_pack("[ssssI]", host, sandbox, states[move], detail, (json_int_t)cc_unix_ms()), NULL,
        err);
}

bool cc_ledger_prolong_move(cc_database *database, const char *host, const char *sandbox,
                            cc_error *err) {
    return cc_database_run(database,
                           "UPDATE moves SET seen_ms = $1 WHERE host = $2 AND sandbox = $3",
                           json_pack("[Iss]", (json_int_t)cc_unix_ms(), host, sandbox), NULL, err);
}

static json_t *describe_move(const json_t *row) {
    const char *state = cc_json_text(row, "state");
    bool abandoned = strcmp(state, "moving") == 0 &&
                     cc_json_integer(row, "seen_ms") < cc_unix_ms() - ABANDONED_MS;
    return json_pack("{s:s, s:s, s:s}", "sandboxID", cc_json_text(row, "sandbox"), "state",
                     abandoned ? "failed" : state, "detail",
                     abandoned ? "the broker that was moving it ended: resume it if it is paused"
                               : cc_json_text(row, "detail"));
}

bool cc_ledger_report(cc_database *database, const char *host, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *drain = NULL;
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(json_t) *list = json_array();
    if (!cc_database_get(database, "SELECT host FROM drains WHERE host = $1",
                         json_pack("[s]", host), &drain, err) ||
        !cc_database_run(database,
                         "SELECT sandbox, state, detail, seen_ms FROM moves WHERE host = $1"
                         " UNION ALL SELECT placements.sandbox, 'waiting', '', 0 FROM " PLACED
                         " WHERE placements.host = $1"
                         " AND sandboxes.state IN ('starting', 'running')"
                         " AND NOT EXISTS (" MOVE_OF_PLACED ") ORDER BY 1",
                         json_pack("[s]", host), &rows, err)) {
        return false;
    }
    if (drain == NULL) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "that host is not being drained");
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (json_array_append_new(list, describe_move(json_array_get(rows, i))) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    *out = CC_MOVE(list);
    return true;
}
