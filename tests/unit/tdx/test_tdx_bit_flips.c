/* No real quote survives the flip of one signed bit, even in a verifier that knows the platform.
 * Every bit outside the certificates is tried, and a seeded one of each byte inside them. */
#include <openssl/pem.h>

#include "attestation/core/pool.h"
#include "attestation/core/verifier.h"
#include "attestation/tdx/tdx_quote.h"
#include "common/clock.h"
#include "common/file.h"
#include "tests/unit/unit.h"

#define SEED                                                                                       \
    { 0x54, 0x44, 0x58 }

typedef struct {
    cc_verifier *verifier;
    cc_policy *policy;
    time_t at;
    cc_buffer bytes;
} subject;

static void subject_drop(subject *s) {
    cc_verifier_free(s->verifier);
    cc_policy_free(s->policy);
    cc_buffer_drop(&s->bytes);
}

static bool is_accepted(const subject *s) {
    cc_error err;
    CC_AUTO(cc_request) *request = NULL;
    CC_AUTO(cc_verdict) *verdict = NULL;
    ASSERT_OK(cc_request_new(s->bytes.data, s->bytes.len, &request, &err));
    bool accepted = cc_verify(s->verifier, request, s->policy, s->at, &verdict, &err);
    assert_non_null(verdict);
    /* A flipped debug bit must fail as a forgery, not as a debug guest. */
    assert_int_equal(cc_verdict_claim(verdict, "mr_td") != NULL, accepted);
    return accepted;
}

static uint8_t *writable(subject *s, cc_bytes view) {
    return s->bytes.data + (view.data - s->bytes.data);
}

static void flip_every_bit(subject *s, cc_bytes field) {
    uint8_t *bytes = writable(s, field);
    for (size_t bit = 0; bit < 8 * field.len; bit++) {
        bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        if (is_accepted(s)) {
            FAIL_TEST("accepted with bit %zu flipped\n", 8 * (size_t)(bytes - s->bytes.data) + bit);
        }
        bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
}

/* Returns the length of the text, which has the same line breaks as Intel's. */
static size_t overwrite_pem(uint8_t *out, const cc_buffer *der) {
    CC_AUTO(BIO) *text = BIO_new(BIO_s_mem());
    assert_true(PEM_write_bio(text, "CERTIFICATE", "", der->data, (long)der->len) > 0);
    return (size_t)BIO_read(text, out, BIO_pending(text));
}

static void flip_in_certificates(subject *s, cc_bytes chain) {
    cc_error err;
    CC_AUTO(cc_pool) *pool = NULL;
    ASSERT_OK(cc_pool_new(&pool, &err));
    ASSERT_OK(cc_pool_add(pool, (cc_bytes){chain.data, chain.len - 1}, &err));
    unsigned short random[] = SEED;
    uint8_t *pem = writable(s, chain);
    for (size_t index = 0; index < 3; index++) {
        CC_AUTO(cc_buffer) der = {0};
        ASSERT_OK(cc_buffer_append(&der, cc_buffer_bytes(&cc_pool_cert(pool, index)->der), &err));
        for (size_t i = 0; i < der.len; i++) {
            uint8_t mask = (uint8_t)(1 << nrand48(random) % 8);
            der.data[i] ^= mask;
            overwrite_pem(pem, &der);
            if (is_accepted(s)) {
                FAIL_TEST("accepted with byte %zu of certificate %zu ^ 0x%x\n", i, index, mask);
            }
            der.data[i] ^= mask;
        }
        pem += overwrite_pem(pem, &der);
        assert_true(is_accepted(s));
    }
}

static void flip_case(const char *name, const char *at) {
    cc_error err;
    cc_path path;
    const char *shared = getenv("CC_SHARED");
    ASSERT_OK(cc_path_format(&path, &err, "%s/evidence/tdx/%s", shared ? shared : "", name));
    if (shared == NULL || access(path.text, R_OK) != 0) {
        print_error("SKIPPED: CC_SHARED does not name a folder with real evidence\n");
        skip();
    }
    CC_AUTO(subject) s = {0};
    cc_path file;
    ASSERT_OK(cc_verifier_new(&s.verifier, &err) && cc_policy_new(&s.policy, &err));
    ASSERT_OK(cc_time_parse(at, "at", &s.at, &err));
    ASSERT_OK(cc_path_format(&file, &err, "%s/collateral", path.text));
    ASSERT_OK(cc_verifier_load_collateral(s.verifier, file.text, &err));
    ASSERT_OK(cc_path_format(&file, &err, "%s/evidence.bin", path.text));
    ASSERT_OK(cc_file_read(file.text, CC_INPUT_MAX, &s.bytes, &err));
    assert_true(is_accepted(&s));

    cc_tdx_quote quote;
    ASSERT_OK(cc_tdx_quote_parse(cc_buffer_bytes(&s.bytes), &quote, &err));
    flip_every_bit(&s, (cc_bytes){s.bytes.data, (size_t)(quote.pck_chain.data - s.bytes.data)});
    flip_in_certificates(&s, quote.pck_chain);
}

static void version_4(void **state) {
    (void)state;
    flip_case("v4-uptodate", "2025-06-19T12:00:00Z");
}

static void version_5(void **state) {
    (void)state;
    flip_case("v5-uptodate", "2026-02-01T16:00:00Z");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(version_4), cmocka_unit_test(version_5)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
