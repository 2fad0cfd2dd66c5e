#include "attestation/receipt/summary.h"

#include "common/json_match.h"

void cc_receipt_summary_drop(cc_receipt_summary *summary) {
    json_decref(CC_MOVE(summary->secrets));
    json_decref(CC_MOVE(summary->approvals));
}

static bool has(const json_t *record, const char *key, const char *text) {
    return cc_json_is(json_object_get(record, key), text);
}

/* A grant only lets a sandbox use a secret. */
static bool note_secrets(json_t *secrets, const json_t *record) {
    const json_t *names = json_object_get(record, "secrets");
    bool used = has(record, "policy_decision", "allow") && !has(record, "tool", "secret.grant");
    for (size_t i = 0; used && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name != NULL &&
            json_object_set_new(
                secrets, name,
                json_pack("{s:s, s:s, s:I}", "type", "secret", "name", name, "uses",
                          cc_json_integer(json_object_get(secrets, name), "uses") + 1)) != 0) {
            return false;
        }
    }
    return true;
}

/* NULL for an event that leaves its approval as it was, such as a refused attempt to decide. */
static const char *state_after(const json_t *record) {
    bool allowed = has(record, "policy_decision", "allow");
    if (has(record, "tool", "approval.approve")) {
        return allowed ? "approved" : NULL;
    }
    if (has(record, "tool", "approval.deny")) {
        return json_is_string(json_object_get(record, "approver")) ? "denied" : NULL;
    }
    if (has(record, "tool", "approval.expire")) {
        return "expired";
    }
    if (has(record, "tool", "approval.cancel")) {
        return "cancelled";
    }
    return allowed ? "used" : NULL;
}

static bool note_approval(json_t *approvals, const json_t *record) {
    const char *id = cc_json_text(record, "approval_id");
    json_t *line = json_object_get(approvals, id);
    if (line == NULL) {
        return id[0] == '\0' || !has(record, "policy_decision", "pending_approval") ||
               json_object_set_new(approvals, id,
                                   json_pack("{s:s, s:s, s:I, s:s, s:n}", "type", "approval",
                                             "approval_id", id, "event_id",
                                             cc_json_integer(record, "event_id"), "state",
                                             "pending", "approver")) == 0;
    }
    const char *state = state_after(record);
    json_t *approver = json_object_get(record, "approver");
    return state == NULL ||
           (json_object_set_new(line, "state", json_string(state)) == 0 &&
            (!json_is_string(approver) || json_object_set(line, "approver", approver) == 0));
}

bool cc_receipt_summary_add(cc_receipt_summary *summary, const char *text, json_t **record,
                            cc_error *err) {
    if (!cc_json_parse(cc_bytes_of_text(text), "an audit record", record, err) ||
        !cc_hash_chain_advance(summary->hash, text, err)) {
        return false;
    }
    if (summary->records++ == 0) {
        summary->secrets = json_object();
        summary->approvals = json_object();
    }
    summary->ended |=
        has(*record, "tool", "sandbox.end") && has(*record, "policy_decision", "allow");
    return (note_secrets(summary->secrets, *record) &&
            note_approval(summary->approvals, *record)) ||
           CC_FAIL_MEMORY(err);
}

static bool append_values(json_t *lines, json_t *object) {
    const char *key = NULL;
    json_t *line = NULL;
    json_object_foreach (object, key, line) {
        if (json_array_append(lines, line) != 0) {
            return false;
        }
    }
    return true;
}

bool cc_receipt_summary_lines(const cc_receipt_summary *summary, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *lines = json_array();
    if (!append_values(lines, summary->secrets) || !append_values(lines, summary->approvals) ||
        json_array_append_new(lines, json_pack("{s:s, s:I, s:s, s:b}", "type", "summary", "records",
                                               summary->records, "hash", summary->hash, "ended",
                                               summary->ended)) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    *out = CC_MOVE(lines);
    return true;
}
