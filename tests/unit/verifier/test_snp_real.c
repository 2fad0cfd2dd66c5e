/* Reports and certificates from real AMD processors, changed one bit at a time. */
#include <stdio.h>

#include "attestation/core/verdict.h"
#include "attestation/core/verifier.h"
#include "attestation/snp/steps.h"
#include "common/clock.h"
#include "common/file.h"
#include "tests/unit/unit.h"

#define SAMPLED_BITS 300
#define SKIPPED 77 /* As CMakeLists.txt tells ctest. */

static cc_error err;
static const char *shared;

typedef struct {
    cc_verifier *verifier;
    cc_policy *policy;
    cc_buffer report;
    time_t at;
} sample;

static void sample_drop(sample *s) {
    cc_verifier_free(s->verifier);
    cc_policy_free(s->policy);
    cc_buffer_drop(&s->report);
}

static cc_path real(const char *folder, const char *name) {
    cc_path path;
    ASSERT_OK(cc_path_format(&path, &err, "%s/evidence/%s/%s", shared, folder, name));
    return path;
}

static void read_real(const char *folder, const char *name, cc_buffer *out) {
    cc_path path = real(folder, name);
    ASSERT_OK(cc_file_read(path.text, CC_INPUT_MAX, out, &err));
}

static void load_real(cc_pool *pool, const char *folder, const char *name) {
    cc_path path = real(folder, name);
    ASSERT_OK(cc_pool_load(pool, path.text, &err));
}

/* The policy allows all that it can, so that it hides no flip. */
static void load(const char *folder, sample *s) {
    static const char lax[] = "{\"version\": 1, \"allow_debug\": true, \"allow_migration\": true,"
                              "\"snp\": {\"vmpls\": [0, 1, 2, 3]}}";
    cc_path collateral = real(folder, "collateral");
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(json_t) *json = NULL;
    read_real(folder, "case.json", &text);
    read_real(folder, "evidence.bin", &s->report);
    ASSERT_OK(cc_json_parse(cc_buffer_bytes(&text), "case.json", &json, &err) &&
              cc_time_parse(json_string_value(json_object_get(json, "at")), "at", &s->at, &err) &&
              cc_verifier_new(&s->verifier, &err) &&
              cc_verifier_load_collateral(s->verifier, collateral.text, &err) &&
              cc_policy_new(&s->policy, &err) &&
              cc_policy_read_json(s->policy, lax, sizeof lax - 1, &err));
}

static bool accepts(const sample *s) {
    CC_AUTO(cc_request) *request = NULL;
    CC_AUTO(cc_verdict) *verdict = NULL;
    ASSERT_OK(cc_request_new(s->report.data, s->report.len, &request, &err));
    bool accepted = cc_verify(s->verifier, request, s->policy, s->at, &verdict, &err);
    assert_non_null(verdict);
    return accepted;
}

static void assert_flip_is_rejected(sample *s, size_t bit) {
    s->report.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
    if (accepts(s)) {
        FAIL_TEST("accepted with bit %zu of byte 0x%zx flipped\n", bit % 8, bit / 8);
    }
    s->report.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
}

/* Signed or not: the signature and the padding after it may not change either. */
static void every_bit_of_a_report(void **state) {
    (void)state;
    CC_AUTO(sample) s = {0};
    load("snp/genoa-v5-plain", &s);
    ASSERT_OK(accepts(&s));
    for (size_t bit = 0; bit < 8 * CC_SNP_REPORT_SIZE; bit++) {
        assert_flip_is_rejected(&s, bit);
    }
    ASSERT_OK(accepts(&s));
}

static void seeded_bits_of_other_reports(void **state) {
    (void)state;
    const char *const folders[] = {"snp/milan-v2-plain", "snp/milan-v3-vlek-vmpl1", "snp/turin-v5"};
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < CC_COUNT(folders); i++) {
        CC_AUTO(sample) s = {0};
        load(folders[i], &s);
        ASSERT_OK(accepts(&s));
        for (int n = 0; n < SAMPLED_BITS; n++) {
            assert_flip_is_rejected(&s, (size_t)nrand48(seed) % (8 * CC_SNP_SIGNED_SIZE));
        }
    }
}

static bool chain_holds(const cc_pool *pool, time_t at, const cc_cert *cert, bool with_crl) {
    CC_AUTO(cc_pool) *roots = NULL;
    CC_AUTO(cc_appraisal) a = {.at = at};
    ASSERT_OK(cc_pool_new(&roots, &err) && cc_pool_new(&a.pool, &err) &&
              cc_pool_merge(a.pool, pool, &err) && cc_cache_new(&a.cache, &err) &&
              cc_verdict_new(&a.verdict, &err));
    a.roots = roots;
    cc_chain chain;
    bool holds = cc_chain_verify(&a, cert, pool, cc_snp_pins, &chain, &err) &&
                 (!with_crl || cc_chain_check_revocation(&a, cert, chain.certs[1], &err));
    cc_cache_free(a.cache);
    return holds;
}

static void seeded_bits_of_each_certificate(void **state) {
    (void)state;
    const char *const names[] = {"vcek.der", "ask.der", "ark.der"};
    const time_t at = 1790000000;
    unsigned short seed[3] = {4, 5, 6};
    for (size_t n = 0; n <= SAMPLED_BITS; n++) {
        CC_AUTO(cc_pool) *pool = NULL;
        ASSERT_OK(cc_pool_new(&pool, &err));
        bool parsed = true;
        for (size_t i = 0; i < CC_COUNT(names); i++) {
            CC_AUTO(cc_buffer) der = {0};
            read_real("snp/genoa-zen4c-v5-json/collateral", names[i], &der);
            if (n > 0 && n % CC_COUNT(names) == i) {
                size_t bit = (size_t)nrand48(seed) % (8 * der.len);
                der.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
            }
            parsed &= cc_pool_add(pool, cc_buffer_bytes(&der), &err);
        }
        assert_int_equal(parsed && chain_holds(pool, at, cc_pool_cert(pool, 0), false), n == 0);
    }
}

static void the_ask_that_amd_revoked(void **state) {
    (void)state;
    const time_t at = 1680000000;
    CC_AUTO(cc_pool) *pool = NULL;
    ASSERT_OK(cc_pool_new(&pool, &err));
    load_real(pool, "amd-kds", "revoked/genoa-ask-020001.pem");
    load_real(pool, "amd-kds", "vcek/v1/Genoa/cert_chain");
    load_real(pool, "amd-kds", "vcek/v1/Genoa/crl");
    assert_true(chain_holds(pool, at, cc_pool_cert(pool, 0), false));
    assert_false(chain_holds(pool, at, cc_pool_cert(pool, 0), true));
    assert_true(chain_holds(pool, at, cc_pool_cert(pool, 1), true));
}

static bool is_simulated_under_its_own_ark(const char *folder) {
    CC_AUTO(sample) s = {0};
    CC_AUTO(cc_buffer) ark = {0};
    CC_AUTO(cc_request) *request = NULL;
    CC_AUTO(cc_verdict) *verdict = NULL;
    load(folder, &s);
    read_real(folder, "collateral/ark.pem", &ark);
    ASSERT_OK(cc_verifier_add_root(s.verifier, ark.data, ark.len, &err) &&
              cc_request_new(s.report.data, s.report.len, &request, &err) &&
              cc_verify(s.verifier, request, s.policy, s.at, &verdict, &err));
    return cc_verdict_simulated(verdict);
}

static void given_root_is_simulated_unless_its_key_is_amd_s(void **state) {
    (void)state;
    assert_false(is_simulated_under_its_own_ark("snp/turin-v5"));
    assert_true(is_simulated_under_its_own_ark("snp/derived-unpinned-root"));
}

static void patched_machines_meet_the_shipped_floors(void **state) {
    (void)state;
    const char *const folders[] = {"snp/milan-v5-gcp", "snp/turin-v5"};
    for (size_t i = 0; i < CC_COUNT(folders); i++) {
        CC_AUTO(sample) s = {0};
        load(folders[i], &s);
        cc_policy_enforce_floors(s.policy);
        ASSERT_OK(accepts(&s));
    }
}

int main(void) {
    shared = getenv("CC_SHARED");
    if (shared == NULL || access(real("snp", "").text, F_OK) != 0) {
        puts("SKIPPED: CC_SHARED does not name a folder with real evidence");
        return SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_bit_of_a_report),
        cmocka_unit_test(seeded_bits_of_other_reports),
        cmocka_unit_test(seeded_bits_of_each_certificate),
        cmocka_unit_test(the_ask_that_amd_revoked),
        cmocka_unit_test(given_root_is_simulated_unless_its_key_is_amd_s),
        cmocka_unit_test(patched_machines_meet_the_shipped_floors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
