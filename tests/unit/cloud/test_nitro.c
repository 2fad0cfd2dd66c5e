#include <cbor.h>

#include "attestation/nitro/nitro_document.h"
#include "common/clock.h"
#include "tests/unit/cloud/judge.h"

#define RAW(literal) ((cc_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define ES384 "\xa1\x01\x38\x22"

static cc_sim_identity root, zone, module;

/* How a document departs from a good one. `{0}` does not. */
typedef struct {
    const cc_sim_identity *certified; /* Whose certificate it carries. */
    const cc_sim_identity *signer;
    cc_bytes header;
    const char *omit;   /* A key to leave out. */
    cc_bytes more;      /* Keys and values to add, encoded. */
    cc_bytes more_pcrs; /* The same, to the PCRs. */
    bool debug;
    bool no_pcr0;
    bool from_tpm;
} recipe;

static void put_string(cc_buffer *out, cc_bytes bytes) {
    uint8_t head[9];
    put(out, (cc_bytes){head, cbor_encode_bytestring_start(bytes.len, head, sizeof head)});
    put(out, bytes);
}

static void put_certificate(cc_buffer *out, const cc_sim_identity *identity) {
    cc_error err;
    CC_AUTO(cc_buffer) der = {0};
    ASSERT_OK(cc_sim_cert_der(identity->cert, &der, &err));
    put_string(out, cc_buffer_bytes(&der));
}

static bool put_key(cc_buffer *out, const recipe *r, const char *key) {
    if (r->omit != NULL && strcmp(r->omit, key) == 0) {
        return false;
    }
    put_le(out, 1, 0x60 + strlen(key));
    put(out, cc_bytes_of_text(key));
    return true;
}

static void put_pcrs(cc_buffer *out, const recipe *r) {
    put(out, RAW("\xbf"));
    for (uint8_t i = r->no_pcr0 ? 1 : 0; i < 3; i++) {
        put_le(out, 1, i);
        put_string(out, FILLED(48, r->debug ? 0 : 0xa0 + i));
    }
    put(out, r->more_pcrs);
    put(out, RAW("\xff"));
}

static void put_payload(cc_buffer *out, const recipe *r) {
    put(out, RAW("\xbf"));
    if (put_key(out, r, "module_id")) {
        put(out, RAW("\x63i-1"));
    }
    if (put_key(out, r, "digest")) {
        put(out, RAW("\x66SHA384"));
    }
    if (put_key(out, r, "timestamp")) {
        put(out, RAW("\x01"));
    }
    if (put_key(out, r, r->from_tpm ? "nitrotpm_pcrs" : "pcrs")) {
        put_pcrs(out, r);
    }
    if (put_key(out, r, "certificate")) {
        put_certificate(out, r->certified != NULL ? r->certified : &module);
    }
    if (put_key(out, r, "cabundle")) {
        put(out, RAW("\x82"));
        put_certificate(out, &root);
        put_certificate(out, &zone);
    }
    put(out, r->more);
    put(out, RAW("\xff"));
}

static cc_buffer make(recipe r) {
    cc_error err;
    CC_AUTO(cc_buffer) payload = {0};
    CC_AUTO(cc_buffer) message = {0};
    CC_AUTO(cc_buffer) signature = {0};
    put_payload(&payload, &r);
    cc_nitro_document parts = {.protected_header = r.header.len > 0 ? r.header : RAW(ES384),
                               .payload = cc_buffer_bytes(&payload)};
    ASSERT_OK(cc_nitro_document_signed_bytes(&parts, &message, &err));
    ASSERT_OK(cc_sim_sign((r.signer != NULL ? r.signer : &module)->key, cc_buffer_bytes(&message),
                          &signature, &err));
    cc_buffer out = {0};
    put(&out, RAW("\x84"));
    put_string(&out, parts.protected_header);
    put(&out, RAW("\xa0"));
    put_string(&out, parts.payload);
    put_string(&out, cc_buffer_bytes(&signature));
    return out;
}

static judge *submit(judge *j, recipe r) {
    CC_AUTO(cc_buffer) document = make(r);
    return judge_bytes(j, cc_buffer_bytes(&document));
}

static judge trusting(void) {
    judge j = judge_new();
    judge_trust(&j, root.cert);
    return j;
}

static void only_a_trusted_root_is_accepted_and_it_is_marked(void **state) {
    (void)state;
    CC_AUTO(judge) j = judge_new();
    assert_rejected(submit(&j, (recipe){0}), "chain", "");
    judge_trust(&j, root.cert);
    assert_accepted(submit(&j, (recipe){0}));
    assert_true(cc_verdict_simulated(j.verdict));
    assert_string_equal(cc_verdict_claim(j.verdict, "module_id"), "i-1");
    cc_error err;
    ASSERT_OK(cc_policy_require_kind(j.policy, "snp", &err));
    assert_rejected(submit(&j, (recipe){0}), "policy", "does not take");
}

static void the_signer_is_a_certified_module(void **state) {
    (void)state;
    cc_error err;
    CC_AUTO(judge) j = trusting();
    assert_rejected(submit(&j, (recipe){.signer = &zone}), "signature", "not signed");
    assert_rejected(submit(&j, (recipe){.certified = &zone, .signer = &zone}), "chain", "is a CA");

    CC_AUTO(cc_sim_identity) stranger = {0};
    ASSERT_OK(cc_sim_identity_new(NULL, &(cc_sim_cert_spec){.common_name = "module"}, CC_SIM_P384,
                                  &stranger, &err));
    assert_rejected(submit(&j, (recipe){.certified = &stranger, .signer = &stranger}), "chain", "");
}

static void a_debug_enclave_needs_permission(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    assert_rejected(submit(&j, (recipe){.debug = true}), "debug", "PCR 0");
    assert_rejected(submit(&j, (recipe){.debug = true, .no_pcr0 = true}), "malformed", "PCR 0");
    cc_policy_allow_debug(j.policy);
    assert_accepted(submit(&j, (recipe){.debug = true}));
}

static void the_policy_pins_registers(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    judge_expect(&j, CC_FIELD_MEASUREMENT, FILLED(48, 0xa1));
    assert_rejected(submit(&j, (recipe){0}), "policy", "a0a0");
    judge_expect(&j, CC_FIELD_MEASUREMENT, FILLED(48, 0xa0));
    judge_expect(&j, CC_FIELD_PCR0 + 2, FILLED(48, 0xa1));
    assert_rejected(submit(&j, (recipe){0}), "policy", "a2a2");
    judge_expect(&j, CC_FIELD_PCR0 + 2, FILLED(48, 0xa2));
    assert_accepted(submit(&j, (recipe){0}));
    judge_expect(&j, CC_FIELD_PCR0 + 8, FILLED(48, 0));
    assert_rejected(submit(&j, (recipe){0}), "policy", "");
}

static const char *module_of(const judge *j) {
    const cc_check *check;
    for (size_t i = 0; (check = cc_verdict_check(j->verdict, i)) != NULL; i++) {
        if (strcmp(check->name, "module") == 0) {
            return check->detail;
        }
    }
    return "";
}

static void an_instance_does_not_pass_for_an_enclave(void **state) {
    (void)state;
    const recipe instance = {.from_tpm = true};
    CC_AUTO(judge) j = trusting();
    assert_accepted(submit(&j, instance));
    assert_string_equal(module_of(&j), "an EC2 instance with NitroTPM, not an enclave");

    judge_expect(&j, CC_FIELD_PCR0 + 2, FILLED(48, 0xa2));
    assert_accepted(submit(&j, (recipe){0}));
    assert_string_equal(module_of(&j), "an enclave");
    assert_rejected(submit(&j, instance), "policy", "NitroTPM");

    judge_expect(&j, CC_FIELD_PCR0, FILLED(48, 0xa0));
    assert_accepted(submit(&j, instance));
    cc_policy_forget(j.policy, CC_FIELD_PCR0);
    judge_expect(&j, CC_FIELD_MEASUREMENT, FILLED(48, 0xa0));
    assert_accepted(submit(&j, instance));
}

static void the_challenge_is_the_nonce_or_the_user_data(void **state) {
    (void)state;
    const recipe both = {.more = RAW("\x65nonce\x41N\x69user_data\x41U")};
    CC_AUTO(judge) j = trusting();
    judge_expect(&j, CC_FIELD_REPORT_DATA, RAW("N"));
    assert_accepted(submit(&j, (recipe){.more = RAW("\x65nonce\x41N")}));
    assert_false(judge_warned(&j, "compared with nothing"));
    assert_accepted(submit(&j, both));
    assert_true(judge_warned(&j, "user_data was compared with nothing"));
    assert_rejected(submit(&j, (recipe){.more = RAW("\x65nonce\x42NN")}), "binding", "");
    assert_rejected(submit(&j, (recipe){.more = RAW("\x6apublic_key\x41N")}), "binding", "");
    assert_rejected(submit(&j, (recipe){.more = RAW("\x65nonce\xf6")}), "binding", "");

    judge_expect(&j, CC_FIELD_REPORT_DATA, RAW("U"));
    assert_accepted(submit(&j, both));
    judge_expect(&j, CC_FIELD_REPORT_DATA, RAW("X"));
    assert_rejected(submit(&j, both), "binding", "");
}

static void a_signed_payload_must_still_be_well_formed(void **state) {
    (void)state;
    const struct {
        recipe recipe;
        const char *text;
    } cases[] = {
        {{.header = RAW("\xa1\x01\x26")}, "ES384"},
        {{.more = RAW("\x65nonce\xf6\x65nonce\x41N")}, "repeats a key"},
        {{.more = RAW("\x6dnitrotpm_pcrs\xa0")}, "both"},
        {{.more = RAW("\x65nonce\x01")}, "nonce must be a byte string"},
        {{.more = RAW("\x65nonce\x5f\x41N\xff")}, "chunked"},
        {{.more = RAW("\x01\x01")}, "must be text"},
        {{.more = RAW("\xff\x01")}, "the payload"},
        {{.more = RAW("\x61x\x81\x81\x81\x81\x81\x81\x81\x81\x81\x01")}, "nested"},
        {{.more = RAW("\x61x\x9a\x08\x00\x00\x00")}, "unknown field"},
        {{.more = RAW("\x61x\x5b\xff\xff\xff\xff\xff\xff\xff\xff")}, "cut short"},
        {{.more_pcrs = RAW("\x00\x40")}, "repeated"},
        {{.more_pcrs = RAW("\x18\x20\x40")}, "above 31"},
        {{.more_pcrs = RAW("\x05\x41Z")}, "not 32, 48 or 64"},
        {{.omit = "digest", .more = RAW("\x66\x64igest\x66SHA256")}, "not SHA384"},
        {{.omit = "module_id", .more = RAW("\x69module_id\x61\x1b")}, "printable"},
        {{.omit = "timestamp", .more = RAW("\x69timestamp\x00")}, "timestamp"},
        {{.omit = "cabundle", .more = RAW("\x68\x63\x61\x62undle\x80")}, "empty"},
        {{.omit = "cabundle",
          .more = RAW("\x68\x63\x61\x62undle\x88\x41Z\x41Z\x41Z\x41Z\x41Z\x41Z\x41Z\x41Z")},
         "more than 7"},
        {{.omit = "module_id"}, "no module_id"},
        {{.omit = "digest"}, "no digest"},
        {{.omit = "timestamp"}, "no timestamp"},
        {{.omit = "pcrs"}, "no pcrs"},
        {{.omit = "certificate"}, "no certificate"},
        {{.omit = "cabundle"}, "no cabundle"},
    };
    CC_AUTO(judge) j = trusting();
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        assert_rejected(submit(&j, cases[i].recipe), "malformed", cases[i].text);
    }
    assert_accepted(submit(&j, (recipe){.more = RAW("\x63new\xa1\x20\x82\xf5\xf9\x3c\x00")}));
}

static void sizes_are_limited(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    CC_AUTO(cc_buffer) more = {0};
    put(&more, RAW("\x65nonce"));
    put_string(&more, FILLED(CC_NITRO_FIELD_MAX + 1, 1));
    assert_rejected(submit(&j, (recipe){.more = cc_buffer_bytes(&more)}), "malformed", "1025");

    cc_buffer_set_len(&more, 0);
    put(&more, RAW("\x61x"));
    put_string(&more, FILLED(CC_NITRO_PAYLOAD_MAX, 1));
    assert_rejected(submit(&j, (recipe){.more = cc_buffer_bytes(&more)}), "malformed", "16384");

    cc_buffer_set_len(&more, 0);
    for (uint8_t key = 0; key < 32; key++) {
        put(&more, CC_BYTES_OF(((uint8_t[]){0x61, key, 0x01})));
    }
    assert_rejected(submit(&j, (recipe){.more = cc_buffer_bytes(&more)}), "malformed", "32 keys");
}

static void only_zeros_follow_and_no_prefix_passes(void **state) {
    (void)state;
    CC_AUTO(judge) j = trusting();
    CC_AUTO(cc_buffer) document = make((recipe){0});
    for (size_t len = 1; len < document.len; len++) {
        assert_rejected(judge_bytes(&j, (cc_bytes){document.data, len}), "malformed", "");
    }
    put(&document, FILLED(100, 0));
    assert_accepted(judge_bytes(&j, cc_buffer_bytes(&document)));
    put(&document, RAW("\x01"));
    assert_rejected(judge_bytes(&j, cc_buffer_bytes(&document)), "malformed", "signature");
}

static void a_real_document_survives_no_flipped_bit(void **state) {
    (void)state;
    cc_error err;
    CC_AUTO(cc_buffer) document = {0};
    if (!read_real("nitro/indefinite-map/evidence.bin", &document)) {
        skip();
    }
    CC_AUTO(judge) j = judge_new();
    ASSERT_OK(cc_time_parse("2025-12-25T16:05:19Z", "at", &j.at, &err));
    assert_flips_rejected(&j, &document);
}

static int make_pki(void **state) {
    (void)state;
    cc_error err;
    cc_sim_cert_spec ca = {.common_name = "root", .ca = true, .path_length = -1};
    ASSERT_OK(cc_sim_identity_new(NULL, &ca, CC_SIM_P384, &root, &err));
    ca.common_name = "zone";
    ASSERT_OK(cc_sim_identity_new(&root, &ca, CC_SIM_P384, &zone, &err));
    ASSERT_OK(cc_sim_identity_new(&zone, &(cc_sim_cert_spec){.common_name = "module"}, CC_SIM_P384,
                                  &module, &err));
    return 0;
}

static int drop_pki(void **state) {
    (void)state;
    cc_sim_identity_drop(&module);
    cc_sim_identity_drop(&zone);
    cc_sim_identity_drop(&root);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_trusted_root_is_accepted_and_it_is_marked),
        cmocka_unit_test(the_signer_is_a_certified_module),
        cmocka_unit_test(a_debug_enclave_needs_permission),
        cmocka_unit_test(the_policy_pins_registers),
        cmocka_unit_test(an_instance_does_not_pass_for_an_enclave),
        cmocka_unit_test(the_challenge_is_the_nonce_or_the_user_data),
        cmocka_unit_test(a_signed_payload_must_still_be_well_formed),
        cmocka_unit_test(sizes_are_limited),
        cmocka_unit_test(only_zeros_follow_and_no_prefix_passes),
        cmocka_unit_test(a_real_document_survives_no_flipped_bit),
    };
    return cmocka_run_group_tests(tests, make_pki, drop_pki);
}
