/* The cluster, as its operator sees it. */
#include "host/broker/api/route.h"
#include "host/broker/cluster/cluster.h"

static bool list(cc_exchange *exchange, cc_error *err) {
    const cc_broker *broker = exchange->broker;
    CC_AUTO(json_t) *rows = NULL;
    CC_AUTO(json_t) *brokers = json_array();
    char term[CC_TERM_SIZE];
    (void)cc_cluster_term(broker->cluster, term);
    if (broker->cluster != NULL &&
        !cc_database_run(broker->state.database,
                         "SELECT b.*, (SELECT COUNT(*) FROM sandboxes WHERE owner = b.term"
                         "  AND state <> 'ended') AS total FROM brokers b WHERE term <> ''"
                         " ORDER BY name, alive DESC LIMIT $1",
                         json_pack("[i]", CC_BROKERS_MAX), &rows, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        cc_cluster_member member = cc_cluster_member_of(row);
        if (json_array_append_new(
                brokers, json_pack("{s:s, s:s, s:s, s:b, s:b, s:I}", "name", member.name, "address",
                                   member.address, "version", cc_json_text(row, "version"), "alive",
                                   member.alive, "self", strcmp(member.term, term) == 0,
                                   "sandboxes", cc_json_integer(row, "total"))) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return cc_reply_json(exchange, 200, CC_MOVE(brokers), err);
}

const cc_route cc_cluster_routes[] = {
    {"GET", "/brokers", list, CC_ACCESS_OPERATOR, CC_BODY_BUFFERED},
    {0},
};
