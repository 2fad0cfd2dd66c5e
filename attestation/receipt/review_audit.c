/* Checks that the audit records are one sandbox's, whole, and about the boots in the receipt. The
 * hardware knows a launch and not a sandbox, so these records are what joins the two. */
#include <string.h>

#include "attestation/receipt/review.h"
#include "common/json_key.h"
#include "common/json_match.h"

static bool name_launch(cc_review *review, const char *launch, cc_error *err) {
    if (json_object_get(review->launches, launch) == NULL) {
        return CC_REVIEW_REJECT(review, "binding", err,
                                "the sandbox was served by %.80s, whose evidence is missing",
                                launch);
    }
    return json_object_set_new(review->launches, launch, json_true()) == 0 || CC_FAIL_MEMORY(err);
}

static bool check_guest(cc_review *review, const json_t *record, cc_error *err) {
    const char *tool = cc_json_text(record, "tool");
    const char *detail = cc_json_text(record, "detail");
    if (!cc_json_is(json_object_get(record, "policy_decision"), "allow")) {
        return true;
    }
    for (cc_occasion occasion = 0; occasion < CC_OCCASION_COUNT; occasion++) {
        if (strcmp(tool, cc_occasion_tool(occasion)) == 0) {
            const json_t *evidence = json_object_get(review->evidence, detail);
            return strcmp(tool, cc_json_text(evidence, "tool")) == 0
                       ? name_launch(review, cc_json_text(evidence, "launch"), err)
                       : CC_REVIEW_REJECT(review, "binding", err,
                                          "the sandbox's %s was about other evidence than the "
                                          "receipt has: %.160s",
                                          tool, detail);
        }
    }
    return strcmp(tool, CC_CLAIM_TOOL) != 0 || name_launch(review, detail, err);
}

static bool is_same(const cc_review *review, const json_t *record, const char *key) {
    return json_equal(json_object_get(record, key), json_object_get(review->sandbox, key));
}

/* Those of `keys` that are not null. NULL when out of memory. */
static json_t *members_of(const json_t *record, const char *const *keys) {
    CC_AUTO(json_t) *members = json_object();
    for (; *keys != NULL; keys++) {
        json_t *value = json_object_get(record, *keys);
        if (value != NULL && !json_is_null(value) && json_object_set(members, *keys, value) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(members);
}

static bool take_action(cc_review *review, const json_t *record, cc_error *err) {
    static const char *const shown[] = {
        "event_id",    "user_id",  "detail",          "method", "host",
        "port",        "path",     "secrets",         "reason", "outcome",
        "approval_id", "approver", "policy_decision", NULL};
    int64_t time_ms = 0;
    if (!is_same(review, record, "sandbox") || !is_same(review, record, "tenant_id")) {
        return CC_REVIEW_REJECT(review, "audit", err, "the record is of another sandbox or tenant");
    }
    CC_AUTO(json_t) *entry = members_of(record, shown);
    return cc_review_time(record, &time_ms, err) && check_guest(review, record, err) &&
           cc_review_note(review, time_ms, cc_json_text(record, "tool"), json_incref(entry), err) &&
           (json_object_get(entry, "outcome") != NULL ||
            json_object_set(review->unended, cc_json_key_of(review->event_id).text, entry) == 0 ||
            CC_FAIL_MEMORY(err));
}

static bool take_outcome(cc_review *review, const json_t *record, cc_error *err) {
    static const char *const shown[] = {"outcome", "latency_ms", "note", NULL};
    cc_json_key action = cc_json_key_of(cc_json_integer(record, "ends"));
    json_t *entry = json_object_get(review->unended, action.text);
    if (entry == NULL) {
        return CC_REVIEW_REJECT(review, "audit", err,
                                "the record is the outcome of no action of this sandbox");
    }
    return (json_object_update_new(entry, members_of(record, shown)) == 0 &&
            json_object_del(review->unended, action.text) == 0) ||
           CC_FAIL_MEMORY(err);
}

bool cc_review_event(cc_review *review, json_t *line, cc_error *err) {
    CC_AUTO(json_t) *record = NULL;
    if (!cc_receipt_summary_add(&review->summary, cc_json_text(line, "record"), &record, err)) {
        return false;
    }
    json_int_t event_id = cc_json_integer(record, "event_id");
    if (strcmp(review->summary.hash, cc_json_text(line, "hash")) != 0 ||
        event_id <= review->event_id) {
        return CC_REVIEW_REJECT(review, "audit", err,
                                "the audit chain breaks: a record was changed, moved or removed");
    }
    review->event_id = event_id;
    return json_object_get(record, "ends") != NULL ? take_outcome(review, record, err)
                                                   : take_action(review, record, err);
}

bool cc_review_boots_are_named(cc_review *review, cc_error *err) {
    const char *launch = NULL;
    json_t *named = NULL;
    json_object_foreach (review->launches, launch, named) {
        if (!json_is_true(named)) {
            return CC_REVIEW_REJECT(review, "binding", err,
                                    "no record of this sandbox names %s: that evidence is "
                                    "another session's",
                                    launch);
        }
    }
    return json_array_size(review->boots) > 0 ||
           CC_REVIEW_REJECT(review, "policy", err,
                            "the broker signed this, but it holds no evidence: no guest of the "
                            "sandbox had been accepted");
}
