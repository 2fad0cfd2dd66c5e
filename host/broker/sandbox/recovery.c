#include "host/broker/sandbox/recovery.h"

#include <poll.h>

#include "common/json_time.h"
#include "host/broker/sandbox/audit.h"
#include "host/broker/sandbox/hooks.h"
#include "host/broker/sandbox/record.h"

#define NOTE "recoveries"
#define ATTEMPTS 3 /* The first new guest may be placed on the host that was just lost. */
#define RETRY_MS 2000

static const cc_metric recoveries = {"cc_recoveries_total",
                                     "Sandboxes that went back to a snapshot unasked.", "outcome"};

/* It is stored before anything is rolled back, so that no crash can hide a rollback. */
static bool report(cc_sandbox *sandbox, const char *snapshot, const cc_error *cause,
                   cc_error *err) {
    cc_sandbox_lock(sandbox);
    CC_AUTO(json_t) *list = json_deep_copy(json_object_get(sandbox->notes, NOTE)) ?: json_array();
    cc_sandbox_unlock(sandbox);
    if (json_array_size(list) >= CC_RECOVERIES_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "it has been recovered %d times already",
                       CC_RECOVERIES_MAX);
    }
    return (json_array_append_new(list, json_pack("{s:o, s:s, s:s}", "at",
                                                  cc_json_time(cc_unix_ms()), "snapshotID",
                                                  snapshot, "cause", cause->message)) == 0 ||
            CC_FAIL_MEMORY(err)) &&
           cc_sandbox_note(sandbox, NOTE, CC_MOVE(list), err) && cc_record_paused(sandbox, err);
}

/* It keeps the end that it had. */
static bool roll_back(cc_sandbox *sandbox, cc_error *err) {
    for (int attempt = 1;; attempt++) {
        int64_t left_s = (sandbox->end_ms - cc_unix_ms()) / 1000;
        if (cc_hook_roll_back(sandbox, left_s < 1 ? 1 : (uint32_t)left_s, err)) {
            return true;
        }
        if (attempt == ATTEMPTS || cc_sandbox_state_now(sandbox) != CC_SANDBOX_PAUSED ||
            cc_registry_is_closed(sandbox->broker->registry)) {
            return false;
        }
        cc_sandbox_drop_guest(sandbox, err);
        (void)poll(NULL, 0, RETRY_MS);
    }
}

void cc_sandbox_recover(cc_sandbox *sandbox, const cc_error *cause) {
    const cc_broker *broker = sandbox->broker;
    if (sandbox->end_ms <= cc_unix_ms() || cc_registry_is_closed(broker->registry)) {
        return;
    }
    cc_error err;
    cc_audit_ticket ticket = {0};
    char snapshot[CC_ORIGIN_SIZE];
    bool recovered = cc_hook_latest_snapshot(sandbox, snapshot, &err) &&
                     cc_sandbox_audit(sandbox, "sandbox.recover", &ticket, &err, "from %s: %s",
                                      snapshot, cause->message) &&
                     report(sandbox, snapshot, cause, &err) && roll_back(sandbox, &err);
    cc_audit_finish_with(&broker->state, &ticket, recovered ? NULL : &err);
    cc_metrics_count(broker->metrics, &recoveries, recovered ? "success" : "error", 1);
    cc_broker_log("sandbox %s: %s %s", sandbox->id, recovered ? "recovered from" : "not recovered:",
                  recovered ? snapshot : err.message);
}
