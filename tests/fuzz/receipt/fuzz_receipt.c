/* An input is checked as a whole receipt, and then as if its signature were good, under the key
 * that it names. Either way a verdict is reached, and it is the one that is returned. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "attestation/core/policy.h"
#include "attestation/receipt/check.h"
#include "attestation/receipt/envelope.h"
#include "common/text.h"

#define LAST_LINE "{\"type\":\"signature\""

static void expect_verdict(bool accepted, json_t **report) {
    if (strcmp(cc_json_text(*report, "verdict"), accepted ? "accept" : "reject") != 0) {
        abort();
    }
    json_decref(CC_MOVE(*report));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const cc_release_set no_releases;
    cc_error err;
    CC_AUTO(cc_policy) *policy = NULL;
    if (size == 0 || !cc_policy_new(&policy, &err)) {
        return 0;
    }
    cc_receipt_trust trust = {.policy = policy, .releases = &no_releases, .allow_simulated = true};
    const uint8_t *last = memmem(data, size, LAST_LINE, strlen(LAST_LINE));
    cc_bytes lines = {data, last == NULL ? size : (size_t)(last - data)};
    cc_bytes rest = {data + lines.len, size - lines.len};
    CC_AUTO(json_t) *seal = NULL;
    (void)!(cc_receipt_read_line(&rest, &seal, &err) &&
            cc_hex_decode_exact(cc_json_text(seal, "key"), "key", sizeof trust.broker_key,
                                trust.broker_key.bytes, &err));
    json_t *report = NULL;
    expect_verdict(cc_receipt_check((cc_bytes){data, size}, &trust, &report, &err), &report);
    expect_verdict(cc_receipt_check_lines(lines, &trust, &report, &err), &report);
    return 0;
}
