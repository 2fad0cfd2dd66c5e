/* GPU reports. Answers of NRAS are tested in tests/e2e/test_nras.py. */
#include "attestation/nvidia/gpu_report.h"
#include "tests/unit/cloud/judge.h"

#define FWID 0xf1
#define FWID_HEAD "\x30\x3d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x02\x04\x30"

enum {
    ROOT,
    GPU_CA,
    SWITCH_CA,
    CHIP_A,
    CHIP_B,
    SWITCH_CHIP,
    CA_COUNT
};
static cc_sim_identity cas[CA_COUNT];
static const struct {
    const char *name;
    int issuer;
} PKI[CA_COUNT] = {
    [ROOT] = {"Device Identity CA", ROOT},
    [GPU_CA] = {"NVIDIA GH100 Identity", ROOT},
    [SWITCH_CA] = {"NVIDIA LS10 Identity", ROOT},
    [CHIP_A] = {"chip A", GPU_CA},
    [CHIP_B] = {"chip B", GPU_CA},
    [SWITCH_CHIP] = {"switch", SWITCH_CA},
};

/* How a GPU's evidence departs from a good one. `{0}` does not. */
typedef struct {
    int issuer; /* Of the firmware's certificate; by default CHIP_A. */
    bool blackwell;
    bool no_dice;
    bool leaf_is_ca;
    bool signed_by_issuer;
    uint8_t nonce;
    uint8_t fwid; /* What the report says. */
    bool no_fwid;
    uint8_t opaque_major; /* If not zero, the opaque data has a header. */
    uint16_t more_field;  /* The type of one more field, which is empty. */
    bool repeat_block;
} recipe;

static void put_field(cc_buffer *out, const recipe *r, uint16_t type, cc_bytes value) {
    put_le(out, 2, type);
    put_le(out, r->opaque_major > 0 ? 2 : 0, 1);
    put_le(out, 2, value.len);
    put(out, value);
}

static void put_opaque_data(cc_buffer *out, const recipe *r) {
    if (r->opaque_major > 0) {
        put(out, cc_bytes_of_text("NVDAOD"));
        put_le(out, 2, 0);
        put_le(out, 4, r->opaque_major);
    }
    put_field(out, r, 6, CC_BYTES_OF(((uint8_t[8]){0, 0x74, 0, 0x96, 0x1a})));
    put_field(out, r, 3, CC_BYTES_OF("550.90.07"));
    if (!r->no_fwid) {
        put_field(out, r, 20, FILLED(CC_GPU_FWID_SIZE, r->fwid != 0 ? r->fwid : FWID));
    }
    if (r->more_field != 0) {
        put_field(out, r, r->more_field, (cc_bytes){0});
    }
}

static void put_report(cc_buffer *out, const recipe *r, EVP_PKEY *key) {
    put(out, cc_bytes_of_text("\x11\xe0\x01\xff"));
    put(out, FILLED(CC_GPU_NONCE_SIZE, r->nonce));
    put(out, CC_BYTES_OF(((uint8_t[]){0, 0x11, 0x60, 0, 0, 2, 2 * 55, 0, 0})));
    for (uint8_t i = 1; i <= 2; i++) {
        put(out, CC_BYTES_OF(((uint8_t[]){r->repeat_block ? 1 : i, 1, 51, 0, 1, 48, 0})));
        put(out, FILLED(48, i));
    }
    put(out, FILLED(CC_GPU_NONCE_SIZE, 0x99));
    CC_AUTO(cc_buffer) opaque = {0};
    put_opaque_data(&opaque, r);
    put_le(out, 2, opaque.len);
    put(out, cc_buffer_bytes(&opaque));

    cc_error err;
    CC_AUTO(cc_buffer) signature = {0};
    ASSERT_OK(cc_sim_sign(key, cc_buffer_bytes(out), &signature, &err));
    put(out, cc_buffer_bytes(&signature));
}

/* Hopper's is {version, FWID}; Blackwell's is {[6] {FWID, another FWID}}. */
static void put_dice(cc_buffer *out, const recipe *r) {
    put(out, cc_bytes_of_text(r->blackwell ? "\x30\x81\x80\xa6\x7e" : "\x30\x42\x02\x01\x01"));
    for (int i = 0; i < (r->blackwell ? 2 : 1); i++) {
        put(out, cc_bytes_of_text(FWID_HEAD));
        put(out, FILLED(CC_GPU_FWID_SIZE, FWID + i));
    }
}

static json_t *make(recipe r) {
    cc_error err;
    int issuer = r.issuer != 0 ? r.issuer : CHIP_A;
    CC_AUTO(cc_buffer) dice = {0};
    put_dice(&dice, &r);
    cc_sim_extension extension = {.oid = r.blackwell ? "2.23.133.5.4.1.1" : "2.23.133.5.4.1",
                                  .value = cc_buffer_bytes(&dice)};
    cc_sim_cert_spec spec = {.common_name = "firmware",
                             .ca = r.leaf_is_ca,
                             .extensions = &extension,
                             .extension_count = r.no_dice ? 0 : 1};
    CC_AUTO(cc_sim_identity) leaf = {0};
    ASSERT_OK(cc_sim_identity_new(&cas[issuer], &spec, CC_SIM_P384, &leaf, &err));

    CC_AUTO(cc_buffer) report = {0};
    CC_AUTO(cc_buffer) chain = {0};
    put_report(&report, &r, r.signed_by_issuer ? cas[issuer].key : leaf.key);
    ASSERT_OK(cc_sim_cert_pem(leaf.cert, &chain, &err));
    for (; issuer != ROOT; issuer = PKI[issuer].issuer) {
        ASSERT_OK(cc_sim_cert_pem(cas[issuer].cert, &chain, &err));
    }
    ASSERT_OK(cc_sim_cert_pem(cas[ROOT].cert, &chain, &err));
    return json_pack("{s:o, s:s}", "evidence", cc_json_hex(cc_buffer_bytes(&report)), "certificate",
                     cc_buffer_text(&chain));
}

static judge *submit(judge *j, recipe r) {
    CC_AUTO(json_t) *list = json_pack("[o]", make(r));
    return judge_json(j, list);
}

static judge *submit_two(judge *j, recipe first, recipe second) {
    CC_AUTO(json_t) *list = json_pack("{s:[o, o]}", "evidences", make(first), make(second));
    return judge_json(j, list);
}

static cc_bytes member(const json_t *entry, const char *key) {
    return cc_bytes_of_text(json_string_value(json_object_get(entry, key)));
}

static judge trusting(void) {
    judge j = judge_new();
    judge_trust(&j, cas[ROOT].cert);
    return j;
}

static void only_a_trusted_root_is_accepted_and_the_gap_is_named(void **state) {
    (void)state;
    CC_AUTO(judge) j = judge_new();
    assert_rejected(submit(&j, (recipe){0}), "chain", "");
    judge_trust(&j, cas[ROOT].cert);
    assert_accepted(submit(&j, (recipe){0}));
    assert_true(cc_verdict_simulated(j.verdict));
    assert_true(judge_warned(&j, "measurements were not appraised"));
    assert_string_equal(cc_verdict_claim(j.verdict, "vbios_version"), "96.00.74.00.1A");
    cc_error err;
    ASSERT_OK(cc_policy_require_kind(j.policy, "snp", &err));
    assert_rejected(submit(&j, (recipe){0}), "policy", "does not take");
}

static void the_signer_is_a_gpus_firmware(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    assert_rejected(submit(&j, (recipe){.signed_by_issuer = true}), "signature", "GPU 0");
    assert_rejected(submit(&j, (recipe){.no_dice = true}), "collateral-missing", "firmware");
    assert_rejected(submit(&j, (recipe){.leaf_is_ca = true}), "collateral-missing", "firmware");
    assert_rejected(submit(&j, (recipe){.issuer = SWITCH_CHIP}), "chain", "a GPU's chain");
    assert_rejected(submit(&j, (recipe){.issuer = GPU_CA}), "chain", "a GPU's chain");
}

static void the_reported_firmware_is_the_certified_one(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    assert_accepted(submit(&j, (recipe){.blackwell = true}));
    assert_accepted(submit(&j, (recipe){.no_fwid = true}));
    assert_rejected(submit(&j, (recipe){.fwid = FWID + 1}), "binding", "f2f2");
    assert_rejected(submit(&j, (recipe){.fwid = FWID + 1, .blackwell = true}), "binding", "f2f2");
    assert_rejected(submit(&j, (recipe){.no_fwid = true, .more_field = 20}), "malformed", "FWID");
    assert_rejected(submit(&j, (recipe){.more_field = 20}), "malformed", "repeated");
}

static void the_challenge_is_the_requests_nonce(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    judge_expect(&j, CC_FIELD_REPORT_DATA, FILLED(CC_GPU_NONCE_SIZE, 0x99));
    assert_rejected(submit(&j, (recipe){.nonce = 7}), "binding", "0707");
    assert_accepted(submit(&j, (recipe){.nonce = 0x99}));
    judge_expect(&j, CC_FIELD_MEASUREMENT, FILLED(48, 1));
    assert_rejected(submit(&j, (recipe){.nonce = 0x99}), "policy", "");
}

static void both_forms_of_opaque_data_are_read(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    assert_accepted(submit(&j, (recipe){.more_field = 999}));
    assert_accepted(submit(&j, (recipe){.opaque_major = 2, .more_field = 999}));
    assert_string_equal(cc_verdict_claim(j.verdict, "driver_version"), "550.90.07");
    assert_rejected(submit(&j, (recipe){.opaque_major = 2, .fwid = 1}), "binding", "firmware");
    assert_rejected(submit(&j, (recipe){.opaque_major = 3}), "malformed", "version 3");
    assert_rejected(submit(&j, (recipe){.repeat_block = true}), "malformed", "block 1");
}

static void a_list_is_of_distinct_good_gpus_with_one_nonce(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    const recipe a = {0};
    assert_accepted(submit_two(&j, a, (recipe){.issuer = CHIP_B}));
    assert_rejected(submit_two(&j, a, a), "binding", "same GPU");
    assert_rejected(submit_two(&j, a, (recipe){.issuer = CHIP_B, .nonce = 1}), "binding", "nonces");
    assert_rejected(submit_two(&j, a, (recipe){.issuer = CHIP_B, .signed_by_issuer = true}),
                    "signature", "GPU 1");

    CC_AUTO(json_t) *evidence = json_pack("{s:[]}", "evidence_list");
    assert_rejected(judge_json(&j, evidence), "malformed", "found 0");
    for (size_t i = 0; i <= CC_GPUS_MAX; i++) {
        json_array_append_new(json_object_get(evidence, "evidence_list"), json_object());
    }
    assert_rejected(judge_json(&j, evidence), "malformed", "found 33");
}

static void a_bare_report_finds_its_chain_among_others(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    CC_AUTO(json_t) *gpu = make((recipe){0});
    CC_AUTO(json_t) *other = make((recipe){.issuer = CHIP_B});
    assert_rejected(judge_bytes(&j, member(gpu, "evidence")), "collateral-missing", "--collateral");
    judge_collateral(&j, member(other, "certificate"));
    assert_rejected(judge_bytes(&j, member(gpu, "evidence")), "signature", "another GPU's");
    judge_collateral(&j, member(gpu, "certificate"));
    assert_accepted(judge_bytes(&j, member(gpu, "evidence")));
}

static void a_list_ends_at_its_first_repeated_gpu(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    CC_AUTO(json_t) *list = json_pack("[o, o, o]", make((recipe){0}), make((recipe){0}),
                                      make((recipe){.issuer = CHIP_B, .signed_by_issuer = true}));
    assert_rejected(judge_json(&j, list), "binding", "same GPU");
}

static void an_entry_has_the_chain_of_one_gpu(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    CC_AUTO(json_t) *list = json_pack("[o]", make((recipe){0}));
    CC_AUTO(json_t) *decoy = make((recipe){.issuer = CHIP_B});
    json_t *gpu = json_array_get(list, 0);
    judge_collateral(&j, member(gpu, "certificate"));

    json_object_set_new(gpu, "certificate",
                        json_sprintf("%s%s", (const char *)member(decoy, "certificate").data,
                                     (const char *)member(gpu, "certificate").data));
    assert_rejected(judge_json(&j, list), "malformed", "more than 1 ");
    json_object_set_new(gpu, "certificate", json_string(""));
    assert_rejected(judge_json(&j, list), "malformed", "empty");
    json_object_set_new(gpu, "certificate", json_array());
    assert_rejected(judge_json(&j, list), "malformed", "empty");
}

static void a_bare_report_is_tried_against_64_certificates_at_most(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    CC_AUTO(json_t) *gpu = make((recipe){0});
    for (int i = 0; i < 64; i++) {
        CC_AUTO(json_t) *decoy = make((recipe){0});
        judge_collateral(&j, member(decoy, "certificate"));
    }
    assert_rejected(judge_bytes(&j, member(gpu, "evidence")), "signature", "another GPU's");
    judge_collateral(&j, member(gpu, "certificate"));
    assert_rejected(judge_bytes(&j, member(gpu, "evidence")), "malformed", "more than 64 ");
}

static void a_real_report_is_whole_and_survives_no_flipped_bit(void **state) {
    (void)state;
    CC_AUTO(cc_buffer) report = {0};
    CC_AUTO(cc_buffer) chain = {0};
    if (!read_real("nvidia/hopper-580/evidence.bin", &report) ||
        !read_real("nvidia/hopper-580/collateral/chain.pem", &chain)) {
        skip();
    }
    CC_AUTO(judge) j = judge_new();
    judge_collateral(&j, cc_buffer_bytes(&chain));
    assert_flips_rejected(&j, &report);
    put_le(&report, 1, 0);
    assert_accepted(judge_bytes(&j, cc_buffer_bytes(&report)));
    put_le(&report, 1, 1);
    assert_rejected(judge_bytes(&j, cc_buffer_bytes(&report)), "malformed", "signature");
}

static int make_pki(void **state) {
    (void)state;
    cc_error err;
    for (int i = 0; i < CA_COUNT; i++) {
        cc_sim_cert_spec spec = {.common_name = PKI[i].name, .ca = true, .path_length = -1};
        ASSERT_OK(cc_sim_identity_new(i == ROOT ? NULL : &cas[PKI[i].issuer], &spec, CC_SIM_P384,
                                      &cas[i], &err));
    }
    return 0;
}

static int drop_pki(void **state) {
    (void)state;
    for (int i = 0; i < CA_COUNT; i++) {
        cc_sim_identity_drop(&cas[i]);
    }
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_trusted_root_is_accepted_and_the_gap_is_named),
        cmocka_unit_test(the_signer_is_a_gpus_firmware),
        cmocka_unit_test(the_reported_firmware_is_the_certified_one),
        cmocka_unit_test(the_challenge_is_the_requests_nonce),
        cmocka_unit_test(both_forms_of_opaque_data_are_read),
        cmocka_unit_test(a_list_is_of_distinct_good_gpus_with_one_nonce),
        cmocka_unit_test(a_bare_report_finds_its_chain_among_others),
        cmocka_unit_test(a_list_ends_at_its_first_repeated_gpu),
        cmocka_unit_test(an_entry_has_the_chain_of_one_gpu),
        cmocka_unit_test(a_bare_report_is_tried_against_64_certificates_at_most),
        cmocka_unit_test(a_real_report_is_whole_and_survives_no_flipped_bit),
    };
    return cmocka_run_group_tests(tests, make_pki, drop_pki);
}
