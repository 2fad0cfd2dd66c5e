#include "host/broker/audit/audit.h"

#include <inttypes.h>
#include <openssl/hmac.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/text.h"
#include "host/broker/audit/chain.h"
#include "host/broker/broker.h"

#define FIELD_MAX 512
#define DENIALS_A_MINUTE 600
#define ELLIPSIS "[...]"

static const char *const decisions[] = {"deny", "allow", "pending_approval"};
static const char *const effects[] = {"read", "write", "external"};
static const char *const outcomes[] = {"success", "error", "timeout", "blocked"};

/* Text that is safe to print, or JSON's null. A line feed is spelt out, so scripts stay legible. */
static json_t *clean(const char *text, size_t max) {
    if (text == NULL || text[0] == '\0') {
        return json_null();
    }
    char copy[CC_AUDIT_DETAIL_MAX + 1 + sizeof ELLIPSIS];
    size_t len = 0;
    for (; *text != '\0' && len < max; text++) {
        copy[len++] = (char)(*text == '\n' ? '\\' : *text == '\t' ? ' ' : *text);
        if (*text == '\n') {
            copy[len++] = 'n';
        }
    }
    (void)snprintf(copy + len, sizeof ELLIPSIS, "%s", *text == '\0' ? "" : ELLIPSIS);
    cc_text_clean(copy);
    return json_string(copy);
}

/* Keyed, or a reader of the log could test guesses at a password in a command. */
bool cc_audit_digest(const cc_state *state, cc_bytes arguments, char out[CC_AUDIT_DIGEST_SIZE],
                     cc_error *err) {
    CC_AUTO(cc_secret) *key = NULL;
    if (!cc_state_key(state, "audit", &key, err)) {
        return false;
    }
    uint8_t digest[SHA256_DIGEST_LENGTH];
    cc_bytes bytes = cc_secret_bytes(key);
    return (HMAC(EVP_sha256(), bytes.data, (int)bytes.len, arguments.data, arguments.len, digest,
                 NULL) != NULL &&
            cc_hex_encode(CC_BYTES_OF(digest), out) != NULL) ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot hash the arguments");
}

static bool set_digest(const cc_state *state, cc_bytes arguments, json_t *record, cc_error *err) {
    char digest[CC_AUDIT_DIGEST_SIZE];
    return cc_audit_digest(state, arguments, digest, err) &&
           (json_object_set_new(record, "args_hash", json_string(digest)) == 0 ||
            CC_FAIL_MEMORY(err));
}

static json_t *describe(const cc_audit_event *event, bool whole) {
    const cc_subject *who = event->subject;
    const char *const texts[][2] = {
        {"tenant_id", who->tenant},
        {"user_id", who->user},
        {"thread_id", who->thread},
        {"sandbox", who->sandbox},
        {"image", who->image},
        {"tee", who->tee},
        {"release", who->release},
        {"measurement", who->measurement},
        {"tool", event->tool},
        {"method", event->method},
        {"host", event->host},
        {"path", event->path},
        {"approval_id", event->approval_id},
        {"approver", event->approver},
    };
    cc_outcome outcome =
        event->decision == CC_DECISION_DENY ? CC_OUTCOME_BLOCKED : CC_OUTCOME_SUCCESS;
    CC_AUTO(json_t) *record =
        json_pack("{s:s, s:s, s:s*, s:b, s:b, s:o, s:o, s:o*, s:o*}", "policy_decision",
                  decisions[event->decision], "side_effect_class", effects[event->effect],
                  "outcome", whole ? outcomes[outcome] : NULL, "redaction_applied", event->redacted,
                  "simulated", who->simulated, "detail", clean(event->detail, CC_AUDIT_DETAIL_MAX),
                  "reason", clean(event->reason, CC_AUDIT_DETAIL_MAX), "port",
                  event->port == 0 ? NULL : json_integer(event->port), "secrets",
                  json_array_size(event->secrets) == 0 ? NULL : json_deep_copy(event->secrets));
    for (size_t i = 0; i < CC_COUNT(texts); i++) {
        if (texts[i][1] != NULL &&
            json_object_set_new(record, texts[i][0], clean(texts[i][1], FIELD_MAX)) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(record);
}

/* Within a transaction. */
static bool append(const cc_state *state, const cc_audit_event *event, bool whole,
                   int64_t *event_id, cc_error *err) {
    CC_AUTO(json_t) *record = describe(event, whole);
    if (record == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if ((event->arguments.len > 0 && !set_digest(state, event->arguments, record, err)) ||
        !cc_chain_append(state->database, record, err)) {
        return false;
    }
    *event_id = cc_json_integer(record, "event_id");
    return true;
}

bool cc_audit_write(const cc_state *state, const cc_audit_event *event, cc_audit_ticket *ticket,
                    cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    int64_t event_id = 0;
    if (!cc_transaction_begin(&transaction, state->database, CC_COMMIT_DURABLE, err) ||
        !append(state, event, ticket == NULL, &event_id, err) ||
        !cc_transaction_commit(&transaction, err)) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "refused, as the audit log cannot be written: %s",
                       err->message);
    }
    if (ticket != NULL) {
        *ticket = (cc_audit_ticket){event_id, cc_monotonic_ns()};
    }
    return true;
}

/* A source is one kind of action by one sandbox or user, so that one flood hides no other kind. */
static bool count_denial(const cc_state *state, const cc_audit_event *event, int64_t *count,
                         cc_error *err) {
    const cc_subject *who = event->subject;
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(
            state->database,
            "INSERT INTO audit_floods VALUES ($1, $2, 1) ON CONFLICT (source) DO UPDATE SET "
            "denials = CASE WHEN audit_floods.minute = $2 THEN audit_floods.denials + 1 ELSE 1 "
            "END, "
            "minute = $2 RETURNING denials",
            json_pack("[o I]",
                      json_sprintf("%s %s %s %s", who->tenant == NULL ? "" : who->tenant,
                                   who->user == NULL ? "" : who->user,
                                   who->sandbox == NULL ? "" : who->sandbox, event->tool),
                      (json_int_t)cc_unix_ms() / 60000),
            &row, err)) {
        return false;
    }
    *count = cc_json_integer(row, "denials");
    return true;
}

static bool write_denial(const cc_state *state, cc_audit_event denial, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    int64_t count = 0;
    int64_t event_id = 0;
    if (!cc_transaction_begin(&transaction, state->database, CC_COMMIT_LAZY, err) ||
        !count_denial(state, &denial, &count, err)) {
        return false;
    }
    char reason[CC_AUDIT_DETAIL_MAX];
    bool flood = count >= DENIALS_A_MINUTE;
    if (flood) {
        (void)snprintf(reason, sizeof reason,
                       "denial %" PRId64
                       " of its kind in this minute, of which every %dth is logged: %s",
                       count, DENIALS_A_MINUTE, denial.reason);
        denial.reason = reason;
    }
    return ((flood && count % DENIALS_A_MINUTE != 0) ||
            append(state, &denial, true, &event_id, err)) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_audit_deny(const cc_state *state, const cc_audit_event *event, const cc_error *cause) {
    cc_audit_event denial = *event;
    denial.decision = CC_DECISION_DENY;
    denial.reason = cause->message;
    cc_error err;
    if (!write_denial(state, denial, &err)) {
        cc_broker_log("a denial is missing from the audit log: %s", err.message);
    }
    return false;
}

void cc_audit_finish(const cc_state *state, cc_audit_ticket *ticket, cc_outcome outcome,
                     bool redacted, const char *note) {
    if (ticket->event_id == 0) {
        return;
    }
    cc_error err;
    CC_AUTO(json_t) *record = NULL;
    CC_AUTO(cc_transaction) transaction = {0};
    if (!cc_json_pack(&record, &err, "{s:I, s:s, s:I, s:b, s:o}", "ends",
                      (json_int_t)ticket->event_id, "outcome", outcomes[outcome], "latency_ms",
                      (json_int_t)(cc_monotonic_ns() - ticket->began_ns) / 1000000,
                      "redaction_applied", redacted, "note", clean(note, FIELD_MAX)) ||
        !cc_transaction_begin(&transaction, state->database, CC_COMMIT_LAZY, &err) ||
        !cc_chain_append(state->database, record, &err) ||
        !cc_transaction_commit(&transaction, &err)) {
        cc_broker_log("the outcome of audit event %" PRId64 " is lost: %s", ticket->event_id,
                      err.message);
    }
    *ticket = (cc_audit_ticket){0};
}

cc_outcome cc_outcome_of(const cc_error *cause) {
    return cause == NULL                     ? CC_OUTCOME_SUCCESS
           : cause->code == CC_ERR_TIMEOUT   ? CC_OUTCOME_TIMEOUT
           : cause->code == CC_ERR_UNTRUSTED ? CC_OUTCOME_BLOCKED
                                             : CC_OUTCOME_ERROR;
}

void cc_audit_finish_with(const cc_state *state, cc_audit_ticket *ticket, const cc_error *cause) {
    cc_audit_finish(state, ticket, cc_outcome_of(cause), false,
                    cause == NULL ? NULL : cause->message);
}
