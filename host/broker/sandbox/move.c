#include "host/broker/sandbox/move.h"

#include <string.h>

#include "host/broker/sandbox/audit.h"
#include "host/broker/sandbox/hooks.h"
#include "host/broker/sandbox/internal.h"

#define BOOT_TIMEOUT_S 600 /* The new host may have to fetch the image. */
#define RESUME_ATTEMPTS 3

bool cc_sandbox_note_host(cc_sandbox *sandbox, cc_guest *guest, cc_error *err) {
    cc_host host = cc_guest_host(guest);
    return host.id[0] == '\0' ||
           (cc_sandbox_note(sandbox, "host", json_string(host.name), err) &&
            cc_sandbox_note(sandbox, "hostID", json_string(host.id), err) &&
            cc_ledger_place(sandbox->broker->state.database, sandbox->id, host.id, err));
}

static cc_host host_of(cc_sandbox *sandbox) {
    CC_AUTO(cc_guest) *guest = cc_sandbox_guest(sandbox);
    return guest == NULL ? (cc_host){0} : cc_guest_host(guest);
}

/* It is attested before the sandbox is disturbed, and like a pooled guest is nobody's yet. */
static bool boot_successor(cc_sandbox *sandbox, const char *host, cc_guest **out, cc_error *err) {
    CC_AUTO(json_t) *request = NULL;
    CC_AUTO(json_t) *order = NULL;
    cc_subject nobody_yet = {.tenant = CC_OWNER_TENANT};
    if (sandbox->spec.attached) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "`cc-sandbox run` is attached to it: wait for that");
    }
    return cc_spec_strip(&sandbox->spec, &request, err) &&
           cc_guest_order(request, sandbox->tenant, sandbox->image_id, &order, err) &&
           cc_guest_start(&sandbox->broker->registry->fleet, order, &nobody_yet, BOOT_TIMEOUT_S,
                          true, out, err) &&
           cc_guest_await_ready(*out, -1, err) &&
           (strcmp(cc_guest_host(*out).id, host) != 0 ||
            CC_FAIL(err, CC_ERR_CONFLICT, "Nomad placed its new VM on the same host"));
}

/* It keeps the time at which it was to end. */
static bool resume(cc_sandbox *sandbox, int64_t end_ms, cc_error *err) {
    for (int attempt = 0; attempt < RESUME_ATTEMPTS; attempt++) {
        int64_t left_s = (end_ms - cc_unix_ms()) / 1000;
        if (cc_hook_resume(sandbox, true, left_s < 1 ? 1 : (uint32_t)left_s, -1, err)) {
            return true;
        }
        cc_sandbox_drop_guest(sandbox, err);
        if (cc_sandbox_state_now(sandbox) != CC_SANDBOX_PAUSED) {
            break;
        }
    }
    return false;
}

/* Within a change. */
static cc_move carry_over(cc_sandbox *sandbox, cc_guest *successor, cc_error *account) {
    cc_sandbox_lock(sandbox);
    int64_t end_ms = sandbox->end_ms;
    cc_sandbox_unlock(sandbox);
    cc_audit_ticket ticket = {0};
    cc_move result = CC_MOVE_FAILED;
    if (cc_sandbox_audit(sandbox, "sandbox.move", &ticket, account, "from the host %s",
                         host_of(sandbox).name) &&
        cc_hook_pause(sandbox, true, "its host is being drained", account)) {
        sandbox->successor = cc_guest_retain(successor);
        result = resume(sandbox, end_ms, account) ? CC_MOVE_DONE : CC_MOVE_PAUSED;
    }
    cc_audit_finish_with(&sandbox->broker->state, &ticket, result == CC_MOVE_DONE ? NULL : account);
    if (result == CC_MOVE_DONE) {
        cc_error_set(account, CC_ERR_INTERNAL, "%s", host_of(sandbox).name);
    }
    return result;
}

cc_move cc_sandbox_move(cc_sandbox *sandbox, const char *host, cc_error *account) {
    CC_AUTO(cc_guest) *successor = NULL;
    CC_AUTO(cc_sandbox_change) change = {0};
    cc_error ended;
    bool booted = boot_successor(sandbox, host, &successor, account);
    bool needed = cc_sandbox_change_begin(sandbox, -1, &change, &ended) &&
                  strcmp(host_of(sandbox).id, host) == 0;
    cc_move result = !needed  ? CC_MOVE_NEEDLESS
                     : booted ? carry_over(sandbox, successor, account)
                              : CC_MOVE_FAILED;
    CC_AUTO(cc_guest) *serving = cc_sandbox_guest(sandbox);
    if (successor != NULL && successor != serving) {
        cc_guest_end(successor, &(cc_error){CC_ERR_CONFLICT, "no sandbox moved to it"});
    }
    if (needed) {
        cc_guest_release(CC_MOVE(sandbox->successor));
    }
    /* One that went to another broker is that one's to move, unless it was left paused. */
    cc_sandbox_lock(sandbox);
    bool gone =
        sandbox->state == CC_SANDBOX_ENDED && !(sandbox->let_go && result == CC_MOVE_PAUSED);
    cc_sandbox_unlock(sandbox);
    return gone ? CC_MOVE_NEEDLESS : result;
}
