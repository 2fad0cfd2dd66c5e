#include "host/broker/launch/verdict.h"

#include <string.h>

#include "attestation/core/verdict.h"
#include "attestation/core/verifier.h"
#include "attestation/receipt/collateral.h"
#include "host/broker/state/launches.h"

static bool add_simulation(cc_request *request, const cc_link_started *started, cc_error *err) {
    if (!cc_request_add_root(request, started->root.data, started->root.len, err)) {
        return CC_FAIL_CONTEXT(err, "the simulator's root");
    }
    for (size_t i = 0; i < started->collateral_count; i++) {
        const cc_buffer *item = &started->collateral[i];
        if (!cc_request_add_collateral(request, item->data, item->len, err)) {
            return CC_FAIL_CONTEXT(err, "the simulator's collateral");
        }
    }
    return true;
}

static bool failed_on(const cc_verdict *verdict, const char *check) {
    const char *failed = cc_verdict_failed_check(verdict);
    return failed != NULL && strcmp(failed, check) == 0;
}

/* The guest is refused already. Where a binding failed, this says what that means. */
static bool explain(const cc_broker *broker, const cc_expectation *expected,
                    const cc_answer *answer, const cc_verdict *verdict, cc_error *err) {
    bool other_launch = failed_on(verdict, CC_CHECK_HOST_DATA);
    if (!other_launch && !failed_on(verdict, CC_CHECK_REPORT_DATA)) {
        return strstr(err->message, " --") != NULL &&
               CC_FAIL(err, err->code,
                       "%s (that option is cc-verify's; a broker has only its "
                       "attestation-policy.json)",
                       err->message);
    }
    if (!cc_bytes_equal(CC_BYTES_OF(answer->answered_nonce),
                        CC_BYTES_OF(answer->challenge.nonce))) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the report is replayed: it answers an earlier challenge");
    }
    if (!other_launch) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the report belongs to another TLS connection: the host is relaying it");
    }
    const char *named = cc_verdict_claim(verdict, "host_data");
    named = named != NULL ? named : cc_verdict_claim(verdict, "mr_config_id");
    return (named == NULL || cc_launches_check_unclaimed(broker->state.database, named, err)) &&
           CC_FAIL(err, CC_ERR_UNTRUSTED, "the report is of another launch: expected %s, found %s",
                   expected->terms->host_data_hex, named == NULL ? "none" : named);
}

static bool refuse_unenrolled(const cc_expectation *expected, const cc_verdict *verdict,
                              cc_error *err) {
    const char *rtmr0 = cc_verdict_claim(verdict, "rtmr0");
    return CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "no RTMR0 is enrolled for this release and shape of VM. Every other check "
                   "passed. If you trust this host as it is now, enrol what it reported: "
                   "cc-sandbox release enrol %s %s --rtmr0 %s",
                   expected->terms->release, expected->terms->shape, rtmr0 == NULL ? "HEX" : rtmr0);
}

void cc_judgement_drop(cc_judgement *judgement) {
    json_decref(judgement->verdict);
    json_decref(judgement->items);
    json_decref(judgement->collateral);
    json_decref(judgement->roots);
    *judgement = (cc_judgement){0};
}

static bool describe(const cc_request *request, const cc_verdict *verdict, cc_judgement *out,
                     cc_error *err) {
    CC_AUTO_FREE char *text = NULL;
    out->items = json_object();
    out->collateral = json_array();
    out->roots = json_array();
    return cc_verdict_json(verdict, &text, err) &&
           cc_json_parse(cc_bytes_of_text(text), "the verdict", &out->verdict, err) &&
           cc_receipt_collateral_export(verdict->fetched, out->items, out->collateral, err) &&
           cc_receipt_collateral_export(request->collateral, out->items, out->collateral, err) &&
           cc_receipt_collateral_export(request->roots, out->items, out->roots, err);
}

static bool claim(const cc_broker *broker, const cc_terms *terms, const cc_public_key *key,
                  cc_error *err) {
    if (!terms->claimed) {
        return cc_launches_claim(broker->state.database, terms->host_data_hex, key, err);
    }
    return cc_bytes_equal(CC_BYTES_OF(key->bytes), CC_BYTES_OF(terms->guest_key.bytes)) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "this is another guest than the one that claimed the launch: its key differs");
}

bool cc_judge_guest(const cc_broker *broker, const cc_expectation *expected,
                    const cc_answer *answer, cc_judgement *judgement, cc_error *err) {
    CC_AUTO(cc_policy) *policy = NULL;
    CC_AUTO(cc_request) *request = NULL;
    if (!cc_policy_copy(expected->policy, &policy, err) ||
        !cc_policy_expect(policy, CC_FIELD_REPORT_DATA, answer->report_data,
                          sizeof answer->report_data, err) ||
        !cc_request_new(answer->evidence.data, answer->evidence.len, &request, err) ||
        (expected->simulated && !add_simulation(request, &expected->terms->started, err))) {
        return false;
    }
    CC_AUTO(cc_verdict) *result = NULL;
    judgement->time_ms = cc_unix_ms();
    bool accepted =
        cc_verify(broker->verifier, request, policy, judgement->time_ms / 1000, &result, err);
    if (result == NULL) {
        return false;
    }
    if (cc_verdict_simulated(result) && !expected->simulated) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the evidence is simulated, and that was not allowed: this launch asked "
                       "for real hardware (--tee sim allows it, and hides nothing from the host)");
    }
    if (!accepted) {
        return explain(broker, expected, answer, result, err);
    }
    if (expected->lacks_rtmr0) {
        return refuse_unenrolled(expected, result, err);
    }
    return claim(broker, expected->terms, &answer->guest_key, err) &&
           describe(request, result, judgement, err);
}
