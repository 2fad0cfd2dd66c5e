#include "attestation/core/verdict.h"

#include <stdio.h>
#include <string.h>

#include "attestation/core/verifier.h"
#include "common/text.h"

static const char *const reason_names[] = {
    [CC_REASON_MALFORMED] = "malformed", [CC_REASON_COLLATERAL_MISSING] = "collateral-missing",
    [CC_REASON_CHAIN] = "chain",         [CC_REASON_EXPIRED] = "expired",
    [CC_REASON_SIGNATURE] = "signature", [CC_REASON_TCB] = "tcb",
    [CC_REASON_DEBUG] = "debug",         [CC_REASON_POLICY] = "policy",
    [CC_REASON_BINDING] = "binding",
};

static const char *const result_names[] = {
    [CC_CHECK_FAILED] = "fail",
    [CC_CHECK_PASSED] = "pass",
    [CC_CHECK_SKIPPED] = "skip",
};

bool cc_verdict_new(cc_verdict **out, cc_error *err) {
    CC_AUTO(cc_verdict) *verdict = calloc(1, sizeof *verdict);
    if (verdict == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    verdict->claims = json_object();
    verdict->warnings = json_array();
    verdict->strings = json_array();
    if (verdict->claims == NULL || verdict->warnings == NULL || verdict->strings == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *out = CC_MOVE(verdict);
    return true;
}

bool cc_verdict_new_malformed(const char *message, cc_verdict **out, cc_error *err) {
    CC_AUTO_FREE char *text = strdup(message);
    CC_AUTO(cc_verdict) *verdict = NULL;
    if (text == NULL || !cc_verdict_new(&verdict, err)) {
        return CC_FAIL_MEMORY(err);
    }
    cc_verdict_reject(verdict, CC_REASON_MALFORMED, CC_CHECK_FORMAT, text);
    if (verdict->incomplete) {
        return CC_FAIL_MEMORY(err);
    }
    *out = CC_MOVE(verdict);
    return true;
}

void cc_verdict_free(cc_verdict *verdict) {
    if (verdict != NULL) {
        json_decref(verdict->claims);
        json_decref(verdict->warnings);
        json_decref(verdict->strings);
        cc_pool_free(verdict->fetched);
        free(verdict);
    }
}

/* A copy that lives as long as the verdict. */
static const char *keep(cc_verdict *verdict, const char *text) {
    json_t *string = json_string(text);
    return json_array_append_new(verdict->strings, string) == 0 ? json_string_value(string) : NULL;
}

void cc_verdict_add_check(cc_verdict *verdict, const char *name, cc_check_result result,
                          char *detail) {
    cc_text_clean(detail);
    cc_check check = {keep(verdict, name), result, keep(verdict, detail)};
    if (check.name == NULL || check.detail == NULL || verdict->check_count == CC_CHECKS_MAX) {
        verdict->incomplete = true;
        return;
    }
    verdict->checks[verdict->check_count++] = check;
}

void cc_verdict_reject(cc_verdict *verdict, cc_reason reason, const char *check, char *message) {
    if (verdict->failed != NULL) {
        return;
    }
    cc_verdict_add_check(verdict, check, CC_CHECK_FAILED, message);
    if (!verdict->incomplete) {
        verdict->reason = reason;
        verdict->failed = &verdict->checks[verdict->check_count - 1];
    }
}

void cc_verdict_add_warning(cc_verdict *verdict, char *text) {
    cc_text_clean(text);
    for (size_t i = 0; i < json_array_size(verdict->warnings); i++) {
        if (strcmp(cc_verdict_warning(verdict, i), text) == 0) {
            return;
        }
    }
    verdict->incomplete |= json_array_append_new(verdict->warnings, json_string(text)) != 0;
}

bool cc_verdict_accepted(const cc_verdict *verdict) {
    return verdict != NULL && verdict->accepted;
}

bool cc_verdict_simulated(const cc_verdict *verdict) {
    return verdict->simulated;
}

const char *cc_verdict_reason(const cc_verdict *verdict) {
    return verdict->accepted ? NULL : reason_names[verdict->reason];
}

const char *cc_verdict_failed_check(const cc_verdict *verdict) {
    return verdict->accepted ? NULL : verdict->failed->name;
}

const char *cc_verdict_message(const cc_verdict *verdict) {
    return verdict->accepted ? verdict->summary : verdict->failed->detail;
}

const char *cc_verdict_kind(const cc_verdict *verdict) {
    return verdict->kind;
}

const cc_check *cc_verdict_check(const cc_verdict *verdict, size_t index) {
    return index < verdict->check_count ? &verdict->checks[index] : NULL;
}

const char *cc_verdict_warning(const cc_verdict *verdict, size_t index) {
    return json_string_value(json_array_get(verdict->warnings, index));
}

const char *cc_verdict_claim(const cc_verdict *verdict, const char *name) {
    return json_string_value(json_object_get(verdict->claims, name));
}

bool cc_verdict_json(const cc_verdict *verdict, char **json, cc_error *err) {
    CC_AUTO(json_t) *checks = json_array();
    for (size_t i = 0; i < verdict->check_count; i++) {
        const cc_check *check = &verdict->checks[i];
        json_t *item = json_pack("{ss ss ss}", "name", check->name, "result",
                                 result_names[check->result], "detail", check->detail);
        if (json_array_append_new(checks, item) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    CC_AUTO(json_t) *object = NULL;
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_json_pack(&object, err, "{ss ss? ss ss? sb sO sO sO}", "verdict",
                      verdict->accepted ? "accept" : "reject", "reason", cc_verdict_reason(verdict),
                      "message", cc_verdict_message(verdict), "kind", verdict->kind, "simulated",
                      verdict->simulated, "claims", verdict->claims, "checks", checks, "warnings",
                      verdict->warnings) ||
        !cc_json_dump(object, JSON_INDENT(2), &text, err)) {
        return false;
    }
    *json = (char *)cc_buffer_move(&text).data;
    return true;
}
