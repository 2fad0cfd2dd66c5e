#include "host/broker/state/launches.h"

#include <time.h>

#define KEPT_SECONDS (30 * 24 * 3600)

static bool refuse_reuse(cc_error *err) {
    return CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "the launch id was already used by another guest, and each is good for one");
}

bool cc_launches_issue(cc_database *database, const char *host_data, cc_error *err) {
    json_int_t now = time(NULL);
    return cc_database_run(database, "DELETE FROM launches WHERE created_at < $1",
                           json_pack("[I]", now - KEPT_SECONDS), NULL, err) &&
           cc_database_run(database, "INSERT INTO launches VALUES ($1, $2, NULL)",
                           json_pack("[sI]", host_data, now), NULL, err);
}

bool cc_launches_claim(cc_database *database, const char *host_data, const cc_public_key *guest,
                       cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(database,
                         "UPDATE launches SET guest_key = $1"
                         " WHERE host_data = $2 AND guest_key IS NULL RETURNING guest_key",
                         json_pack("[os]", cc_json_hex(CC_BYTES_OF(guest->bytes)), host_data), &row,
                         err)) {
        return false;
    }
    return row != NULL || (cc_launches_check_unclaimed(database, host_data, err) &&
                           CC_FAIL(err, CC_ERR_UNTRUSTED, "this broker issued no such launch id"));
}

bool cc_launches_check_unclaimed(cc_database *database, const char *host_data, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(database,
                           "SELECT guest_key FROM launches"
                           " WHERE host_data = $1 AND guest_key IS NOT NULL",
                           json_pack("[s]", host_data), &row, err) &&
           (row == NULL || refuse_reuse(err));
}
