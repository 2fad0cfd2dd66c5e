/* The input is evidence of any kind and encoding, through the public API. */
#include <string.h>

#include "attestation/core/verifier.h"
#include "tests/fuzz/fuzz.h"

#define AT 1750000000 /* June 2025, when much of the real collateral holds. */

static void check_json(const char *text) {
    CC_AUTO(json_t) *json = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (json == NULL) {
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static cc_verifier *verifier;
    static cc_policy *policy;
    cc_error err;
    /* No seed has this report data, and only a forgery could give it to one. */
    static const char unsigned_data[] = "what no processor ever signed";
    if (verifier == NULL && (!cc_verifier_new(&verifier, &err) || !cc_policy_new(&policy, &err) ||
                             !cc_policy_expect(policy, CC_FIELD_REPORT_DATA, unsigned_data,
                                               strlen(unsigned_data), &err))) {
        abort();
    }
    CC_AUTO(cc_request) *request = NULL;
    CC_AUTO(cc_verdict) *verdict = NULL;
    CC_AUTO_FREE char *judged = NULL;
    if (!cc_request_new(data, size, &request, &err) ||
        cc_verify(verifier, request, policy, AT, &verdict, &err) || verdict == NULL ||
        !cc_verdict_json(verdict, &judged, &err)) {
        abort();
    }
    check_json(judged);
    CC_AUTO_FREE char *shown = NULL;
    if (cc_show(request, &shown, &err)) {
        check_json(shown);
    }
    return 0;
}
