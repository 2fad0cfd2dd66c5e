#include <openssl/core_names.h>
#include <openssl/rsa.h>
#include <tss2/tss2_mu.h>

#include "attestation/azure/hcl_report.h"
#include "attestation/simulator/sim_tdx.h"
#include "attestation/simulator/snp.h"
#include "common/base64.h"
#include "tests/unit/cloud/judge.h"

#define PCRS 24
#define NONCE cc_bytes_of_text("nonce")
#define USER_DATA FILLED(64, 0x75)
#define PCR(n) FILLED(32, (n) + 1)

static cc_sim_snp *snp;
static cc_sim_tdx *tdx;
static EVP_PKEY *vtpm_key, *other_key, *weak_key;

/* How evidence departs from that of a good VM on SNP. `{0}` does not. */
typedef struct {
    bool on_tdx;
    bool debug;
    uint32_t vmpl;
    bool sha512;
    size_t flipped_report_byte; /* Of the signed report data; counts from 1. */
    const char *first_kid;      /* Of a key that is listed before the vTPM's. */
    EVP_PKEY *listed_key;
    EVP_PKEY *signer;
    bool wrapped_signature;
    uint32_t unselected; /* PCRs that the quote leaves out. */
    void (*edit)(TPMS_ATTEST *attest);
} recipe;

static json_t *jwk_of(EVP_PKEY *key, const char *kid) {
    cc_error err;
    CC_AUTO(BIGNUM) *modulus = NULL;
    uint8_t bytes[256];
    CC_AUTO(cc_buffer) text = {0};
    assert_true(EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_N, &modulus));
    ASSERT_OK(
        cc_base64url_encode((cc_bytes){bytes, (size_t)BN_bn2bin(modulus, bytes)}, &text, &err));
    return json_pack("{s:s, s:s, s:s, s:s}", "kid", kid, "kty", "RSA", "e", "AQAB", "n",
                     cc_buffer_text(&text));
}

static void put_runtime_data(cc_buffer *out, const recipe *r) {
    cc_error err;
    CC_AUTO(json_t) *json = json_pack("{s:[o, o], s:o}", "keys",
                                      jwk_of(other_key, r->first_kid ? r->first_kid : "HCLEkPub"),
                                      jwk_of(r->listed_key ? r->listed_key : vtpm_key, "HCLAkPub"),
                                      "user-data", cc_json_hex(USER_DATA));
    ASSERT_OK(cc_json_dump(json, JSON_COMPACT, out, &err));
}

/* Appends the hardware's report, and adds what vouches for it to the evidence. */
static void put_snp(cc_buffer *out, json_t *evidence, const recipe *r, const uint8_t *report_data) {
    cc_error err;
    cc_snp_report report = cc_sim_snp_report(snp);
    report.vmpl = r->vmpl;
    report.policy |= r->debug ? CC_SNP_POLICY_DEBUG : 0;
    memcpy(report.report_data, report_data, sizeof report.report_data);
    CC_AUTO(cc_buffer) vcek = {0};
    ASSERT_OK(cc_sim_snp_sign(snp, &report, out, &err));
    ASSERT_OK(cc_sim_snp_leaf(snp, &report, &vcek, &err));
    json_object_set_new(evidence, "vcek", cc_json_hex(cc_buffer_bytes(&vcek)));
}

/* The TDREPORT always has the right report data: only the quote's may count. */
static void put_tdx(cc_buffer *out, json_t *evidence, const recipe *r, const uint8_t *right,
                    const uint8_t *report_data) {
    cc_error err;
    cc_tdx_body body = cc_sim_tdx_default_body();
    uint8_t padded[CC_SNP_REPORT_SIZE] = {0};
    memcpy(body.report_data, right, sizeof body.report_data);
    ASSERT_OK(cc_sim_tdx_report(&body, padded, &err));
    put(out, CC_BYTES_OF(padded));

    CC_AUTO(cc_buffer) quote = {0};
    body.td_attributes |= r->debug ? CC_TDX_ATTRIBUTE_DEBUG : 0;
    memcpy(body.report_data, report_data, sizeof body.report_data);
    ASSERT_OK(cc_sim_tdx_quote(tdx, NULL, &body, &quote, &err));
    json_object_set_new(evidence, "td_quote", cc_json_hex(cc_buffer_bytes(&quote)));
}

static cc_buffer make_hcl_report(json_t *evidence, const recipe *r) {
    cc_error err;
    CC_AUTO(cc_buffer) runtime = {0};
    put_runtime_data(&runtime, r);
    uint8_t right[CC_HCL_REPORT_DATA_SIZE] = {0};
    uint8_t report_data[CC_HCL_REPORT_DATA_SIZE];
    ASSERT_OK(
        cc_digest(r->sha512 ? EVP_sha512() : EVP_sha256(), cc_buffer_bytes(&runtime), right, &err));
    memcpy(report_data, right, sizeof right);
    if (r->flipped_report_byte > 0) {
        report_data[r->flipped_report_byte - 1] ^= 1;
    }
    cc_buffer out = {0};
    put(&out, cc_bytes_of_text("HCLA"));
    put(&out, FILLED(28, 0));
    if (r->on_tdx) {
        put_tdx(&out, evidence, r, right, report_data);
    } else {
        put_snp(&out, evidence, r, report_data);
    }
    const size_t words[] = {20 + runtime.len, 1, r->on_tdx ? CC_HCL_TDX : CC_HCL_SNP,
                            r->sha512 ? 3 : 1, runtime.len};
    for (size_t i = 0; i < CC_COUNT(words); i++) {
        put_le(&out, 4, words[i]);
    }
    put(&out, cc_buffer_bytes(&runtime));
    put(&out, FILLED(100, 0));
    return out;
}

static json_t *signature_of(cc_bytes message, const recipe *r) {
    uint8_t wrapped[6 + 256] = {0, TPM2_ALG_RSASSA, 0, TPM2_ALG_SHA256, 1, 0};
    size_t len = 256;
    CC_AUTO(EVP_MD_CTX) *context = EVP_MD_CTX_new();
    assert_true(
        EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, r->signer ? r->signer : vtpm_key));
    assert_true(EVP_DigestSign(context, wrapped + 6, &len, message.data, message.len));
    return cc_json_hex(r->wrapped_signature ? CC_BYTES_OF(wrapped) : (cc_bytes){wrapped + 6, len});
}

static json_t *make_quote(const recipe *r) {
    cc_error err;
    TPMS_ATTEST attest = {.magic = TPM2_GENERATED_VALUE, .type = TPM2_ST_ATTEST_QUOTE};
    attest.extraData.size = (uint16_t)NONCE.len;
    memcpy(attest.extraData.buffer, NONCE.data, NONCE.len);
    TPMS_QUOTE_INFO *info = &attest.attested.quote;
    info->pcrSelect = (TPML_PCR_SELECTION){1, {{.hash = TPM2_ALG_SHA256, .sizeofSelect = 3}}};
    cc_store_le(info->pcrSelect.pcrSelections[0].pcrSelect, 3, ~r->unselected);

    json_t *pcrs = json_array();
    CC_AUTO(cc_buffer) joined = {0};
    for (int i = 0; i < PCRS; i++) {
        json_array_append_new(pcrs, cc_json_hex(PCR(i)));
        put(&joined, (r->unselected >> i & 1) == 0 ? PCR(i) : (cc_bytes){0});
    }
    info->pcrDigest.size = 32;
    ASSERT_OK(cc_digest(EVP_sha256(), cc_buffer_bytes(&joined), info->pcrDigest.buffer, &err));
    if (r->edit != NULL) {
        r->edit(&attest);
    }
    uint8_t bytes[sizeof attest];
    size_t len = 0;
    assert_int_equal(Tss2_MU_TPMS_ATTEST_Marshal(&attest, bytes, sizeof bytes, &len), 0);
    cc_bytes message = {bytes, len};
    return json_pack("{s:o, s:o, s:o}", "message", cc_json_hex(message), "signature",
                     signature_of(message, r), "pcrs", pcrs);
}

static json_t *make(recipe r) {
    json_t *evidence = json_pack("{s:i, s:o}", "version", 1, "tpm_quote", make_quote(&r));
    CC_AUTO(cc_buffer) hcl = make_hcl_report(evidence, &r);
    json_object_set_new(evidence, "hcl_report", cc_json_hex(cc_buffer_bytes(&hcl)));
    return evidence;
}

static judge *submit(judge *j, recipe r) {
    CC_AUTO(json_t) *evidence = make(r);
    return judge_json(j, evidence);
}

static json_t *pcrs_of(json_t *evidence) {
    return json_object_get(json_object_get(evidence, "tpm_quote"), "pcrs");
}

static judge trusting(void) {
    cc_error err;
    judge j = judge_new();
    CC_AUTO(cc_buffer) roots = {0};
    CC_AUTO(cc_buffer) amd = {0};
    CC_AUTO(cc_buffer) intel = {0};
    ASSERT_OK(cc_sim_snp_root(snp, &roots, &err) && cc_sim_tdx_root(tdx, &roots, &err));
    ASSERT_OK(cc_verifier_add_root(j.verifier, roots.data, roots.len, &err));
    ASSERT_OK(cc_sim_snp_chain(snp, false, &amd, &err));
    ASSERT_OK(cc_sim_tdx_collateral(tdx, NULL, &intel, &err));
    judge_collateral(&j, cc_buffer_bytes(&amd));
    judge_collateral(&j, cc_buffer_bytes(&intel));
    return j;
}

static void good_evidence_is_accepted(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    assert_accepted(submit(&j, (recipe){0}));
    assert_string_equal(cc_verdict_kind(j.verdict), "azure-snp");
    assert_string_equal(cc_verdict_claim(j.verdict, "nonce"), "6e6f6e6365");
    assert_true(cc_verdict_simulated(j.verdict));
    assert_accepted(submit(&j, (recipe){.on_tdx = true}));
    assert_string_equal(cc_verdict_kind(j.verdict), "azure-tdx");
    assert_accepted(submit(&j, (recipe){.sha512 = true, .wrapped_signature = true}));
    cc_error err;
    ASSERT_OK(cc_policy_require_kind(j.policy, "snp", &err));
    assert_rejected(submit(&j, (recipe){0}), "policy", "does not take");
}

static void the_hardware_is_verified_and_judged(void **state) {
    (void)state;
    CC_AUTO(judge) stranger = judge_new();
    assert_false(cc_verdict_accepted(submit(&stranger, (recipe){0})->verdict));
    assert_rejected(submit(&stranger, (recipe){.on_tdx = true}), "chain", "");

    CC_AUTO(judge) j = trusting();
    assert_rejected(submit(&j, (recipe){.debug = true}), "debug", "");
    assert_rejected(submit(&j, (recipe){.debug = true, .on_tdx = true}), "debug", "");
    /* The guest below the paravisor could name a key of its own in such a report. */
    assert_rejected(submit(&j, (recipe){.vmpl = 2}), "policy", "VMPL");

    CC_AUTO(json_t) *unquoted = make((recipe){.on_tdx = true});
    json_object_del(unquoted, "td_quote");
    assert_rejected(judge_json(&j, unquoted), "malformed", "needs a TD quote");
}

static void the_paravisor_should_be_pinned(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    assert_true(judge_warned(submit(&j, (recipe){0}), "pose as a vTPM"));
    judge_expect(&j, CC_FIELD_MEASUREMENT, FILLED(48, 0x77));
    assert_rejected(submit(&j, (recipe){0}), "policy", "7777");
    cc_snp_report report = cc_sim_snp_report(snp);
    judge_expect(&j, CC_FIELD_MEASUREMENT, CC_BYTES_OF(report.measurement));
    assert_accepted(submit(&j, (recipe){0}));
    assert_false(judge_warned(&j, "pose as a vTPM"));
}

static void all_of_the_signed_report_data_binds_the_runtime_data(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    assert_rejected(submit(&j, (recipe){.flipped_report_byte = 1}), "binding", "runtime data");
    assert_rejected(submit(&j, (recipe){.flipped_report_byte = 64}), "binding", "runtime data");
    assert_rejected(submit(&j, (recipe){.flipped_report_byte = 1, .on_tdx = true}), "binding",
                    "runtime data");
}

static void only_the_attestation_key_signs(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    assert_rejected(submit(&j, (recipe){.signer = other_key}), "signature", "vTPM quote");
    assert_rejected(submit(&j, (recipe){.first_kid = "HCLAkPub"}), "malformed", "one key");
    assert_rejected(submit(&j, (recipe){.listed_key = weak_key, .signer = weak_key}), "malformed",
                    "found 1024");
}

static void drop_magic(TPMS_ATTEST *attest) {
    attest->magic ^= 1;
}

static void certify_instead(TPMS_ATTEST *attest) {
    attest->type = TPM2_ST_ATTEST_CERTIFY;
    memset(&attest->attested, 0, sizeof attest->attested);
}

static void use_other_bank(TPMS_ATTEST *attest) {
    attest->attested.quote.pcrSelect.pcrSelections[0].hash = TPM2_ALG_SM3_256;
}

static void add_bank(TPMS_ATTEST *attest) {
    TPML_PCR_SELECTION *banks = &attest->attested.quote.pcrSelect;
    banks->pcrSelections[banks->count++] = banks->pcrSelections[0];
}

static void lengthen_digest(TPMS_ATTEST *attest) {
    attest->attested.quote.pcrDigest.size = 48;
}

static void the_key_must_have_signed_a_quote_of_the_sha256_bank(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    assert_rejected(submit(&j, (recipe){.edit = drop_magic}), "malformed", "made by a TPM");
    assert_rejected(submit(&j, (recipe){.edit = certify_instead}), "malformed", "made by a TPM");
    assert_rejected(submit(&j, (recipe){.edit = use_other_bank}), "malformed", "SHA-256 bank");
    assert_rejected(submit(&j, (recipe){.edit = add_bank}), "malformed", "SHA-256 bank");
    assert_rejected(submit(&j, (recipe){.edit = lengthen_digest}), "malformed", "SHA-256 digest");
}

static void pcr_values_are_the_quoted_ones(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    CC_AUTO(json_t) *evidence = make((recipe){0});
    json_t *pcrs = pcrs_of(evidence);
    json_array_set_new(pcrs, 23, cc_json_hex(PCR(0)));
    assert_rejected(judge_json(&j, evidence), "binding", "the values given");
    json_array_remove(pcrs, 23);
    assert_rejected(judge_json(&j, evidence), "malformed", "PCR 23");

    /* The same bytes, divided differently, have the same digest. */
    CC_AUTO(cc_buffer) longer = {0};
    put(&longer, PCR(22));
    put(&longer, FILLED(1, 24));
    json_array_set_new(pcrs, 22, cc_json_hex(cc_buffer_bytes(&longer)));
    json_array_append_new(pcrs, cc_json_hex(FILLED(31, 24)));
    assert_rejected(judge_json(&j, evidence), "malformed", "33 bytes");
}

static void the_policy_sees_only_quoted_pcrs(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    judge_expect(&j, CC_FIELD_PCR0 + 7, PCR(7));
    assert_accepted(submit(&j, (recipe){0}));
    assert_accepted(submit(&j, (recipe){.unselected = 1U << 4}));
    assert_rejected(submit(&j, (recipe){.unselected = 1U << 7}), "policy", "");
    judge_expect(&j, CC_FIELD_PCR0 + 7, PCR(8));
    assert_rejected(submit(&j, (recipe){0}), "policy", "0808");
}

static void pcrs_are_fresh_only_with_the_challenge_in_the_quote(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    judge_expect(&j, CC_FIELD_REPORT_DATA, cc_bytes_of_text("other"));
    assert_rejected(submit(&j, (recipe){0}), "binding", "");
    judge_expect(&j, CC_FIELD_REPORT_DATA, NONCE);
    assert_accepted(submit(&j, (recipe){0}));
    assert_false(judge_warned(&j, "earlier boot"));

    judge_expect(&j, CC_FIELD_REPORT_DATA, USER_DATA);
    assert_accepted(submit(&j, (recipe){0}));
    assert_true(judge_warned(&j, "earlier boot"));
    judge_expect(&j, CC_FIELD_PCR0 + 7, PCR(7));
    assert_rejected(submit(&j, (recipe){0}), "binding", "");
}

static void an_hcl_report_alone_proves_no_pcr(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    CC_AUTO(json_t) *rest = json_object();
    CC_AUTO(cc_buffer) hcl = make_hcl_report(rest, &(recipe){0});
    judge_collateral(&j, cc_bytes_of_text(json_string_value(json_object_get(rest, "vcek"))));
    assert_accepted(judge_bytes(&j, cc_buffer_bytes(&hcl)));
    assert_true(judge_warned(&j, "without a vTPM quote"));
    for (size_t len = 4; len < hcl.len - 100; len++) {
        assert_rejected(judge_bytes(&j, (cc_bytes){hcl.data, len}), "malformed", "");
    }
    judge_expect(&j, CC_FIELD_PCR0, PCR(0));
    assert_rejected(judge_bytes(&j, cc_buffer_bytes(&hcl)), "policy", "");
}

static void other_shapes_are_refused(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    CC_AUTO(json_t) *evidence = make((recipe){0});
    json_object_set_new(evidence, "version", json_integer(3));
    assert_rejected(judge_json(&j, evidence), "malformed", "version 3");
    json_object_del(evidence, "version");
    while (json_array_size(pcrs_of(evidence)) <= 32) {
        json_array_append_new(pcrs_of(evidence), cc_json_hex(PCR(0)));
    }
    assert_rejected(judge_json(&j, evidence), "malformed", "0 to 31");
    json_object_del(evidence, "tpm_quote");
    assert_rejected(judge_json(&j, evidence), "malformed", "no tpm_quote");
}

static int make_keys(void **state) {
    (void)state;
    cc_error err;
    ASSERT_OK(cc_sim_snp_open(getenv("CC_TEST_KEYS"), CC_SNP_GENOA, &snp, &err));
    ASSERT_OK(cc_sim_tdx_open(NULL, &tdx, &err));
    vtpm_key = EVP_RSA_gen(2048);
    other_key = EVP_RSA_gen(2048);
    weak_key = EVP_RSA_gen(1024);
    return 0;
}

static int drop_keys(void **state) {
    (void)state;
    cc_sim_snp_free(snp);
    cc_sim_tdx_free(tdx);
    EVP_PKEY_free(vtpm_key);
    EVP_PKEY_free(other_key);
    EVP_PKEY_free(weak_key);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(good_evidence_is_accepted),
        cmocka_unit_test(the_hardware_is_verified_and_judged),
        cmocka_unit_test(the_paravisor_should_be_pinned),
        cmocka_unit_test(all_of_the_signed_report_data_binds_the_runtime_data),
        cmocka_unit_test(only_the_attestation_key_signs),
        cmocka_unit_test(the_key_must_have_signed_a_quote_of_the_sha256_bank),
        cmocka_unit_test(pcr_values_are_the_quoted_ones),
        cmocka_unit_test(the_policy_sees_only_quoted_pcrs),
        cmocka_unit_test(pcrs_are_fresh_only_with_the_challenge_in_the_quote),
        cmocka_unit_test(an_hcl_report_alone_proves_no_pcr),
        cmocka_unit_test(other_shapes_are_refused),
    };
    return cmocka_run_group_tests(tests, make_keys, drop_keys);
}
