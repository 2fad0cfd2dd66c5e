#include "tests/unit/cloud/judge.h"

#include "common/file.h"

#define FLIP_SEED 20261225U

judge judge_new(void) {
    cc_error err;
    judge j = {.at = time(NULL)};
    ASSERT_OK(cc_verifier_new(&j.verifier, &err));
    ASSERT_OK(cc_policy_new(&j.policy, &err));
    return j;
}

void judge_drop(judge *j) {
    cc_verdict_free(j->verdict);
    cc_policy_free(j->policy);
    cc_verifier_free(j->verifier);
}

void judge_trust(judge *j, const X509 *root) {
    cc_error err;
    CC_AUTO(cc_buffer) der = {0};
    ASSERT_OK(cc_sim_cert_der(root, &der, &err));
    ASSERT_OK(cc_verifier_add_root(j->verifier, der.data, der.len, &err));
}

void judge_collateral(judge *j, cc_bytes collateral) {
    cc_error err;
    ASSERT_OK(cc_verifier_add_collateral(j->verifier, collateral.data, collateral.len, &err));
}

void judge_expect(judge *j, cc_field field, cc_bytes value) {
    cc_error err;
    cc_policy_forget(j->policy, field);
    ASSERT_OK(cc_policy_expect(j->policy, field, value.data, value.len, &err));
}

judge *judge_request(judge *j, const cc_request *request) {
    cc_error err;
    cc_verdict_free(CC_MOVE(j->verdict));
    bool accepted = cc_verify(j->verifier, request, j->policy, j->at, &j->verdict, &err);
    if (j->verdict == NULL) {
        FAIL_TEST("no verdict: %s\n", err.message);
    }
    assert_int_equal(accepted, cc_verdict_accepted(j->verdict));
    return j;
}

judge *judge_bytes(judge *j, cc_bytes evidence) {
    cc_error err;
    CC_AUTO(cc_request) *request = NULL;
    ASSERT_OK(cc_request_new(evidence.data, evidence.len, &request, &err));
    return judge_request(j, request);
}

judge *judge_json(judge *j, const json_t *evidence) {
    cc_error err;
    CC_AUTO(cc_buffer) text = {0};
    ASSERT_OK(cc_json_dump(evidence, 0, &text, &err));
    return judge_bytes(j, cc_buffer_bytes(&text));
}

void assert_accepted(const judge *j) {
    if (!cc_verdict_accepted(j->verdict)) {
        FAIL_TEST("rejected: %s\n", cc_verdict_message(j->verdict));
    }
}

void assert_rejected(const judge *j, const char *reason, const char *text) {
    const char *found = cc_verdict_reason(j->verdict);
    const char *message = cc_verdict_message(j->verdict);
    if (found == NULL || strcmp(found, reason) != 0 || strstr(message, text) == NULL) {
        FAIL_TEST("expected %s (%s), found %s: %s\n", reason, text,
                  found == NULL ? "accept" : found, message);
    }
}

bool judge_warned(const judge *j, const char *text) {
    const char *warning;
    for (size_t i = 0; (warning = cc_verdict_warning(j->verdict, i)) != NULL; i++) {
        if (strstr(warning, text) != NULL) {
            return true;
        }
    }
    return false;
}

void assert_flips_rejected(judge *j, cc_buffer *evidence) {
    assert_accepted(judge_bytes(j, cc_buffer_bytes(evidence)));
    unsigned seed = FLIP_SEED;
    unsigned bits_per_byte = getenv("CC_ALL_BITS") != NULL ? 8 : 1;
    for (size_t at = 0; at < evidence->len; at++) {
        unsigned first_bit = (unsigned)rand_r(&seed);
        for (unsigned i = 0; i < bits_per_byte; i++) {
            uint8_t mask = (uint8_t)(1U << (first_bit + i) % 8);
            evidence->data[at] ^= mask;
            if (cc_verdict_accepted(judge_bytes(j, cc_buffer_bytes(evidence))->verdict)) {
                FAIL_TEST("accepted with bit %02x of byte %zu flipped\n", mask, at);
            }
            evidence->data[at] ^= mask;
        }
    }
    assert_accepted(judge_bytes(j, cc_buffer_bytes(evidence)));
}

bool read_real(const char *path, cc_buffer *out) {
    const char *shared = getenv("CC_SHARED");
    if (shared == NULL || access(shared, F_OK) != 0) {
        print_error("SKIPPED: CC_SHARED does not name the folder of real evidence\n");
        return false;
    }
    cc_error err;
    cc_path file;
    ASSERT_OK(cc_path_format(&file, &err, "%s/evidence/%s", shared, path));
    ASSERT_OK(cc_file_read(file.text, CC_INPUT_MAX, out, &err));
    return true;
}

void put(cc_buffer *out, cc_bytes bytes) {
    cc_error err;
    ASSERT_OK(cc_buffer_append(out, bytes, &err));
}

void put_le(cc_buffer *out, size_t width, uint64_t value) {
    cc_error err;
    ASSERT_OK(cc_buffer_append_le(out, width, value, &err));
}
