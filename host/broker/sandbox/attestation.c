/* A guest's evidence, with all that is needed to verify it again offline. */
#include "host/broker/receipts/record.h"
#include "host/broker/sandbox/internal.h"

/* Replaces each digest with the item that was kept for the receipt. */
static bool fill_in(cc_database *database, json_t *digests, cc_error *err) {
    for (size_t i = 0; i < json_array_size(digests); i++) {
        json_t *item = NULL;
        if (!cc_receipts_collateral(database, json_string_value(json_array_get(digests, i)), &item,
                                    err)) {
            return false;
        }
        (void)json_array_set_new(digests, i, item);
    }
    return true;
}

bool cc_sandbox_attestation(cc_sandbox *sandbox, json_t **out, cc_error *err) {
    cc_database *database = sandbox->broker->state.database;
    CC_AUTO(cc_guest) *guest = cc_sandbox_guest(sandbox);
    CC_AUTO(json_t) *record = NULL;
    CC_AUTO(json_t) *kept = NULL;
    if (guest == NULL) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "a paused sandbox has no guest: connect to it first");
    }
    if (!cc_guest_attestation(guest, &record, err) ||
        !cc_receipts_latest(database, cc_json_text(record, "launchID"), &kept, err)) {
        return false;
    }
    json_t *collateral = json_object_get(kept, "collateral");
    json_t *roots = json_object_get(kept, "roots");
    if (!fill_in(database, collateral, err) || !fill_in(database, roots, err)) {
        return false;
    }
    if (json_object_update_new(record, json_pack("{s:O, s:O*}", "collateral", collateral, "root",
                                                 json_array_get(roots, 0))) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    *out = CC_MOVE(record);
    return true;
}
