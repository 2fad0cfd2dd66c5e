/* Verifies each piece of evidence again, against bindings that are recomputed here. */
#include <string.h>

#include "attestation/core/verdict.h"
#include "attestation/core/verifier.h"
#include "attestation/receipt/collateral.h"
#include "attestation/receipt/review.h"
#include "common/base64.h"
#include "common/json_time.h"

bool cc_review_collateral(cc_review *review, json_t *line, cc_error *err) {
    CC_AUTO(cc_buffer) item = {0};
    cc_receipt_digest digest;
    const char *base64 = cc_json_text(line, "base64");
    return cc_base64_decode(cc_bytes_of_text(base64), "the collateral", &item, err) &&
           cc_receipt_digest_of(cc_buffer_bytes(&item), &digest, err) &&
           (json_object_set_new(review->collateral, digest.hex, json_string(base64)) == 0 ||
            CC_FAIL_MEMORY(err));
}

static size_t host_data_size(const cc_receipt_boot *boot) {
    return cc_tee_is_tdx(boot->tee) ? CC_BINDING_TDX_SIZE : CC_BINDING_SNP_SIZE;
}

bool cc_review_boot(cc_review *review, json_t *line, cc_error *err) {
    json_decref(review->boot_line);
    review->boot_line = json_incref(line);
    const cc_receipt_boot *boot = &review->boot;
    if (!cc_receipt_boot_read(line, &review->boot, err)) {
        return false;
    }
    review->simulated |= cc_tee_is_simulated(boot->tee);
    if (review->simulated && !review->trust->allow_simulated) {
        return CC_REVIEW_REJECT(review, "policy", err,
                                "the session was simulated, so no hardware vouches for it. "
                                "--allow-simulated checks the rest");
    }
    cc_launch_detail launch = cc_detail_of_launch(boot->launch_id);
    if (json_object_get(review->launches, launch.text) != NULL) {
        return CC_REVIEW_REJECT(review, "binding", err, "%s is there twice", launch.text);
    }
    CC_AUTO(json_t) *entry = NULL; /* Written anew, so that it has no member that is unchecked. */
    if (!cc_receipt_boot_write(boot, &entry, err)) {
        return false;
    }
    (void)json_object_del(entry, "type");
    return (json_object_set_new(review->launches, launch.text, json_false()) == 0 &&
            json_object_set_new(entry, "attestations", json_array()) == 0 &&
            json_array_append(review->boots, entry) == 0) ||
           CC_FAIL_MEMORY(err);
}

static bool add_items(cc_review *review, const json_t *digests, cc_request *request,
                      bool (*add)(cc_request *, const void *, size_t, cc_error *), cc_error *err) {
    if (json_array_size(digests) > CC_POOL_ITEMS_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "over %d items of collateral", CC_POOL_ITEMS_MAX);
    }
    for (size_t i = 0; i < json_array_size(digests); i++) {
        const char *digest = json_string_value(json_array_get(digests, i));
        const char *base64 = cc_json_text(review->collateral, digest == NULL ? "" : digest);
        if (base64[0] == '\0') {
            return CC_REVIEW_REJECT(review, "collateral-missing", err,
                                    "the attestation names collateral that the receipt lacks");
        }
        CC_AUTO(cc_buffer) item = {0};
        if (!cc_base64_decode(cc_bytes_of_text(base64), "the collateral", &item, err) ||
            !add(request, item.data, item.len, err)) {
            return false;
        }
    }
    return true;
}

/* A root that comes with the receipt is trusted only for a boot that is known to be simulated. */
static bool make_request(cc_review *review, const cc_receipt_attestation *attestation,
                         cc_request **out, cc_error *err) {
    return cc_request_new(attestation->evidence.data, attestation->evidence.len, out, err) &&
           add_items(review, attestation->collateral, *out, cc_request_add_collateral, err) &&
           (!cc_tee_is_simulated(review->boot.tee) ||
            add_items(review, attestation->roots, *out, cc_request_add_root, err));
}

static bool make_policy(const cc_review *review, const cc_receipt_attestation *attestation,
                        cc_policy **out, cc_error *err) {
    const cc_receipt_boot *boot = &review->boot;
    uint8_t host_data[CC_BINDING_TDX_SIZE];
    uint8_t report_data[CC_BINDING_CONNECTION_SIZE];
    cc_challenge challenge;
    memcpy(challenge.launch_id, boot->launch_id, sizeof challenge.launch_id);
    memcpy(challenge.nonce, attestation->nonce, sizeof challenge.nonce);
    if (!cc_binding_of_launch(&review->trust->broker_key, boot->launch_id, host_data_size(boot),
                              host_data, err) ||
        !cc_binding_of_connection(attestation->exporter, &challenge, &boot->guest_key, report_data,
                                  err) ||
        !cc_policy_copy(review->trust->policy, out, err)) {
        return false;
    }
    cc_policy_require_crl(*out);
    cc_policy_forget(*out, CC_FIELD_HOST_DATA);
    cc_policy_forget(*out, CC_FIELD_REPORT_DATA);
    return cc_policy_expect(*out, CC_FIELD_HOST_DATA, host_data, host_data_size(boot), err) &&
           cc_policy_expect(*out, CC_FIELD_REPORT_DATA, report_data, sizeof report_data, err);
}

/* A broker takes collateral that it has just fetched even if that is dated a little ahead. */
static bool verify(cc_review *review, const cc_request *request, const cc_policy *policy,
                   int64_t time_ms, cc_verdict **verdict, cc_error *err) {
    const cc_receipt_trust *trust = review->trust;
    time_t at = trust->at != NULL ? *trust->at : time_ms / 1000;
    if (cc_release_set_verify(trust->releases, review->verifier, request, policy, at, verdict,
                              err)) {
        return true;
    }
    if (*verdict == NULL) {
        return false;
    }
    review->reason = cc_verdict_reason(*verdict);
    cc_error later;
    bool may_be_early = trust->at == NULL && (*verdict)->reason == CC_REASON_EXPIRED;
    cc_verdict_free(CC_MOVE(*verdict));
    if (!may_be_early || !cc_release_set_verify(trust->releases, review->verifier, request, policy,
                                                at + CC_FETCH_SKEW_S, verdict, &later)) {
        return false;
    }
    review->reason = NULL;
    return true;
}

static bool check_claim(cc_review *review, const cc_verdict *verdict, const char *name,
                        const uint8_t value[CC_REGISTER_SIZE], cc_error *err) {
    char stated[CC_HEX_SIZE(CC_REGISTER_SIZE)];
    const char *found = cc_json_text(verdict->claims, name);
    return strcmp(found, cc_hex_encode((cc_bytes){value, CC_REGISTER_SIZE}, stated)) == 0 ||
           CC_REVIEW_REJECT(review, "binding", err, "the evidence's %s is %s, and the boot's %s",
                            name, found, stated);
}

static bool check_is_of_boot(cc_review *review, const cc_verdict *verdict, cc_error *err) {
    static const uint8_t never_extended[CC_REGISTER_SIZE];
    const cc_receipt_boot *boot = &review->boot;
    bool tdx = cc_tee_is_tdx(boot->tee);
    if (strcmp(verdict->kind, tdx ? "tdx" : "snp") != 0 ||
        verdict->simulated != cc_tee_is_simulated(boot->tee)) {
        return CC_REVIEW_REJECT(review, "binding", err, "the evidence is not from a guest on %s",
                                cc_tee_name(boot->tee));
    }
    const char *release = cc_verdict_claim(verdict, "release");
    if (release != NULL && strcmp(release, boot->release) != 0) {
        return CC_REVIEW_REJECT(review, "binding", err,
                                "the evidence is of the release %s, and the boot names %.128s",
                                release, boot->release);
    }
    return check_claim(review, verdict, tdx ? "mr_td" : "measurement", boot->registers.measurement,
                       err) &&
           (!tdx || (check_claim(review, verdict, "rtmr1", boot->registers.rtmr1, err) &&
                     check_claim(review, verdict, "rtmr2", boot->registers.rtmr2, err) &&
                     check_claim(review, verdict, "rtmr3", never_extended, err)));
}

/* Notes what the audit log must say of it, if it says anything. */
static bool expect_record(cc_review *review, const cc_receipt_attestation *attestation,
                          cc_error *err) {
    cc_launch_detail detail;
    if (!cc_detail_of_evidence(review->boot.launch_id, attestation->evidence, &detail, err)) {
        return false;
    }
    if (json_object_get(review->evidence, detail.text) != NULL) {
        return CC_REVIEW_REJECT(review, "binding", err, "this evidence is there twice");
    }
    cc_launch_detail launch = cc_detail_of_launch(review->boot.launch_id);
    return json_object_set_new(review->evidence, detail.text,
                               json_pack("{s:s, s:s}", "tool",
                                         cc_occasion_tool(attestation->occasion), "launch",
                                         launch.text)) == 0 ||
           CC_FAIL_MEMORY(err);
}

static bool keep_warnings(json_t *warnings, const cc_verdict *verdict) {
    for (size_t i = 0; i < json_array_size(verdict->warnings); i++) {
        json_t *warning = json_array_get(verdict->warnings, i);
        bool known = false;
        for (size_t k = 0; k < json_array_size(warnings); k++) {
            known |= json_equal(warning, json_array_get(warnings, k)) != 0;
        }
        if (!known && json_array_append(warnings, warning) != 0) {
            return false;
        }
    }
    return true;
}

static bool report(cc_review *review, const cc_receipt_attestation *attestation,
                   const cc_verdict *verdict, json_t *earlier, cc_error *err) {
    const char *occasion = cc_occasion_name(attestation->occasion);
    json_t *entry = json_pack("{s:s, s:o, s:O}", "occasion", occasion, "time",
                              cc_json_time(attestation->time_ms), "claims", verdict->claims);
    return ((json_array_append_new(earlier, entry) == 0 &&
             keep_warnings(review->warnings, verdict)) ||
            CC_FAIL_MEMORY(err)) &&
           cc_review_note(
               review, attestation->time_ms, "evidence",
               json_pack("{s:o}", "detail",
                         json_sprintf("boot %zu, %s: %s%s evidence, verified here",
                                      json_array_size(review->boots), occasion,
                                      verdict->simulated ? "SIMULATED " : "", verdict->kind)),
               err);
}

bool cc_review_attestation(cc_review *review, json_t *line, cc_error *err) {
    CC_AUTO(cc_buffer) evidence = {0};
    CC_AUTO(cc_request) *request = NULL;
    CC_AUTO(cc_policy) *policy = NULL;
    CC_AUTO(cc_verdict) *verdict = NULL;
    cc_receipt_attestation attestation;
    json_t *earlier = json_object_get(
        json_array_get(review->boots, json_array_size(review->boots) - 1), "attestations");
    if (!cc_receipt_attestation_read(line, &evidence, &attestation, err) ||
        !cc_review_time(line, &attestation.time_ms, err)) {
        return false;
    }
    if ((attestation.occasion == CC_OCCASION_LAUNCH) != (json_array_size(earlier) == 0)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "a boot's first attestation, and no other, is that of its launch");
    }
    return make_request(review, &attestation, &request, err) &&
           make_policy(review, &attestation, &policy, err) &&
           verify(review, request, policy, attestation.time_ms, &verdict, err) &&
           check_is_of_boot(review, verdict, err) && expect_record(review, &attestation, err) &&
           report(review, &attestation, verdict, earlier, err);
}
