/* Walks a receipt's lines, in the one order that they may have. */
#include "attestation/receipt/check.h"

#include <string.h>

#include "attestation/core/verifier.h"
#include "attestation/receipt/envelope.h"
#include "attestation/receipt/review.h"
#include "common/json_time.h"
#include "common/text.h"

static void cc_review_drop(cc_review *review) {
    json_t *owned[] = {review->sandbox,  review->collateral, review->boot_line, review->evidence,
                       review->launches, review->unended,    review->policies,  review->boots,
                       review->timeline, review->warnings};
    for (size_t i = 0; i < CC_COUNT(owned); i++) {
        json_decref(owned[i]);
    }
    cc_receipt_summary_drop(&review->summary);
    cc_verifier_free(review->verifier);
}

static bool take_first(cc_review *review, json_t *line, cc_error *err) {
    return cc_review_time(line, &review->issued_ms, err);
}

static bool take_sandbox(cc_review *review, json_t *line, cc_error *err) {
    const char *text = NULL;
    review->sandbox = json_incref(line);
    return cc_json_unpack(line, "the sandbox", err, "{s:s, s:s, s:s, s:s, s:s}", "sandbox", &text,
                          "tenant_id", &text, "user_id", &text, "image", &text, "image_id", &text);
}

static bool take_policy(cc_review *review, json_t *line, cc_error *err) {
    int64_t time_ms = 0;
    uint8_t digest[32];
    const char *hex = cc_json_text(line, "sha256");
    return cc_review_time(line, &time_ms, err) &&
           cc_hex_decode_exact(hex, "a policy's digest", sizeof digest, digest, err) &&
           cc_review_note(review, time_ms, "policy",
                          json_pack("{s:o}", "detail", json_sprintf("in force: sha256:%s", hex)),
                          err) &&
           (json_array_append_new(
                review->policies,
                json_pack("{s:o, s:s}", "time", cc_json_time(time_ms), "sha256", hex)) == 0 ||
            CC_FAIL_MEMORY(err));
}

/* Each type of line, and those that it may come after. */
static const struct {
    const char *type;
    cc_review_step *take;
    const char *follows[4];
} steps[] = {
    {"receipt", take_first, {""}},
    {"sandbox", take_sandbox, {"receipt"}},
    {"policy", take_policy, {"sandbox", "policy"}},
    {"boot", cc_review_boot, {"sandbox", "policy", "attestation"}},
    {"collateral", cc_review_collateral, {"boot", "collateral", "attestation"}},
    {"attestation", cc_review_attestation, {"boot", "collateral", "attestation"}},
    {"event", cc_review_event, {"sandbox", "policy", "attestation", "event"}},
};

static bool take(cc_review *review, json_t *line, const char **latest, cc_error *err) {
    const char *type = cc_json_text(line, "type");
    for (size_t i = 0; i < CC_COUNT(steps); i++) {
        for (size_t k = 0; k < CC_COUNT(steps[i].follows) && steps[i].follows[k] != NULL; k++) {
            if (strcmp(type, steps[i].type) == 0 && strcmp(*latest, steps[i].follows[k]) == 0) {
                *latest = steps[i].type;
                return steps[i].take(review, line, err);
            }
        }
    }
    return CC_FAIL(err, CC_ERR_MALFORMED, "a line of type \"%.32s\" does not belong here", type);
}

static bool check_closing(cc_review *review, cc_bytes lines, cc_error *err) {
    CC_AUTO(json_t) *expected = NULL;
    if (!cc_receipt_summary_lines(&review->summary, &expected, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(expected); i++) {
        CC_AUTO(json_t) *line = NULL;
        if (!cc_receipt_read_line(&lines, &line, err)) {
            return false;
        }
        if (!json_equal(line, json_array_get(expected, i))) {
            return CC_REVIEW_REJECT(review, "audit", err,
                                    "the secrets, approvals or summary at the receipt's end do not "
                                    "follow from its audit records");
        }
    }
    return cc_read_end(lines, "the summary", err);
}

static bool walk(cc_review *review, cc_bytes lines, cc_error *err) {
    const char *latest = "";
    for (size_t number = 1;; number++) {
        cc_bytes from_here = lines;
        CC_AUTO(json_t) *line = NULL;
        if (!cc_receipt_read_line(&lines, &line, err)) {
            return CC_FAIL_CONTEXT(err, "line %zu", number);
        }
        if (strcmp(latest, "event") == 0 && strcmp(cc_json_text(line, "type"), "event") != 0) {
            return check_closing(review, from_here, err) && cc_review_boots_are_named(review, err);
        }
        if (!take(review, line, &latest, err)) {
            return CC_FAIL_CONTEXT(err, "line %zu", number);
        }
    }
}

static bool refuse(const cc_review *review, json_t **report, cc_error *err) {
    cc_error cause = *err;
    if (cause.code != CC_ERR_SYSTEM && cause.code != CC_ERR_INTERNAL) {
        (void)!cc_review_reject(review, &cause, report, err);
    }
    return false;
}

bool cc_receipt_check_lines(cc_bytes lines, const cc_receipt_trust *trust, json_t **report,
                            cc_error *err) {
    /* Adding to a container that could not be made fails. */
    CC_AUTO(cc_review) review = {.trust = trust,
                                 .collateral = json_object(),
                                 .evidence = json_object(),
                                 .launches = json_object(),
                                 .unended = json_object(),
                                 .policies = json_array(),
                                 .boots = json_array(),
                                 .timeline = json_array(),
                                 .warnings = json_array()};
    *report = NULL;
    return cc_verifier_new(&review.verifier, err) &&
           (walk(&review, lines, err) ? cc_review_accept(&review, report, err)
                                      : refuse(&review, report, err));
}

bool cc_receipt_check(cc_bytes file, const cc_receipt_trust *trust, json_t **report,
                      cc_error *err) {
    cc_bytes lines;
    *report = NULL;
    return cc_receipt_open(file, &trust->broker_key, &lines, err)
               ? cc_receipt_check_lines(lines, trust, report, err)
               : refuse(&(cc_review){.reason = err->code == CC_ERR_UNTRUSTED ? "signature" : NULL},
                        report, err);
}
