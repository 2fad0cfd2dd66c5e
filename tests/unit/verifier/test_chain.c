/* Path validation and revocation. Paths are also put to X509_verify_cert(), which must agree. */
#include <openssl/param_build.h>
#include <openssl/x509v3.h>

#include "attestation/core/signature.h"
#include "attestation/core/verdict.h"
#include "attestation/simulator/pki.h"
#include "attestation/snp/steps.h"
#include "tests/unit/unit.h"

#define NOW 1800000000

enum {
    ROOT,
    CA,
    LEAF,
    LENGTH
};

static cc_error err;
static const cc_pin no_pins[] = {{0}};

static struct {
    cc_sim_cert_spec specs[LENGTH];
    cc_sim_identity ids[LENGTH];
    cc_pool *roots;
    cc_appraisal appraisal;
} t;

static int set_up(void **state) {
    (void)state;
    memset(&t, 0, sizeof t);
    t.specs[ROOT] = (cc_sim_cert_spec){"root", .serial = 1, .ca = true, .path_length = 1};
    t.specs[CA] = (cc_sim_cert_spec){"ca", .serial = 2, .ca = true};
    t.specs[LEAF] = (cc_sim_cert_spec){"leaf", .serial = 3};
    cc_appraisal *a = &t.appraisal;
    ASSERT_OK(cc_pool_new(&t.roots, &err) && cc_pool_new(&a->pool, &err) &&
              cc_cache_new(&a->cache, &err) && cc_verdict_new(&a->verdict, &err));
    a->roots = t.roots;
    a->at = NOW;
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    for (size_t i = 0; i < LENGTH; i++) {
        cc_sim_identity_drop(&t.ids[i]);
    }
    cc_pool_free(t.roots);
    cc_cache_free(t.appraisal.cache);
    cc_appraisal_drop(&t.appraisal);
    return 0;
}

static void issue(void) {
    for (size_t i = 0; i < LENGTH; i++) {
        ASSERT_OK(cc_sim_identity_new(i == ROOT ? NULL : &t.ids[i - 1], &t.specs[i], CC_SIM_P256,
                                      &t.ids[i], &err));
    }
}

static const cc_cert *add(cc_pool *pool, const X509 *x509) {
    CC_AUTO(cc_buffer) der = {0};
    ASSERT_OK(cc_sim_cert_der(x509, &der, &err) && cc_pool_add(pool, cc_buffer_bytes(&der), &err));
    size_t i = 0;
    while (!cc_bytes_equal(cc_buffer_bytes(&cc_pool_cert(pool, i)->der), cc_buffer_bytes(&der))) {
        i++;
    }
    return cc_pool_cert(pool, i);
}

static bool openssl_accepts(void) {
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    STACK_OF(X509) *issuers = sk_X509_new_null();
    assert_true(X509_STORE_add_cert(store, t.ids[ROOT].cert) &&
                sk_X509_push(issuers, t.ids[CA].cert) &&
                X509_STORE_CTX_init(context, store, t.ids[LEAF].cert, issuers));
    X509_STORE_CTX_set_time(context, 0, t.appraisal.at);
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(context), 2);
    bool accepted = X509_verify_cert(context) == 1;
    X509_STORE_CTX_free(context);
    sk_X509_free(issuers);
    X509_STORE_free(store);
    return accepted;
}

static void assert_outcome(bool passed, const char *reason, const char *text) {
    const cc_verdict *verdict = t.appraisal.verdict;
    if (passed != (reason == NULL) ||
        (!passed && (strcmp(cc_verdict_reason(verdict), reason) != 0 ||
                     strstr(cc_verdict_message(verdict), text) == NULL))) {
        FAIL_TEST("expected '%s', found '%s'\n", text, passed ? "a pass" : verdict->failed->detail);
    }
    cc_verdict_free(t.appraisal.verdict);
    ASSERT_OK(cc_verdict_new(&t.appraisal.verdict, &err));
}

static const cc_cert *add_path(void) {
    (void)add(t.roots, t.ids[ROOT].cert);
    (void)add(t.appraisal.pool, t.ids[CA].cert);
    return add(t.appraisal.pool, t.ids[LEAF].cert);
}

static void assert_path(const char *reason, const char *text) {
    cc_chain chain;
    bool passed =
        cc_chain_verify(&t.appraisal, add_path(), t.appraisal.pool, no_pins, &chain, &err);
    assert_int_equal(passed, openssl_accepts());
    assert_outcome(passed, reason, text);
}

static void sound_path_until_it_expires(void **state) {
    (void)state;
    issue();
    assert_path(NULL, "a pass");
    t.appraisal.at = CC_SIM_NOT_BEFORE - 1;
    assert_path("expired", "not valid before");
    t.appraisal.at = CC_SIM_NOT_AFTER + 1;
    assert_path("expired", "expired at");
}

static void expired_root(void **state) {
    (void)state;
    t.specs[ROOT].not_after = NOW - 1;
    issue();
    assert_path("expired", "certificate root");
}

static void issuer_that_is_no_ca(void **state) {
    (void)state;
    t.specs[CA].ca = false;
    issue();
    assert_path("chain", "ca is not allowed to issue");
}

static void issue_ca_with_key_usage(const char *der) {
    const cc_sim_extension extensions[] = {
        {"2.5.29.19", cc_bytes_of_text("\x30\x03\x01\x01\xff"), true}, /* CA:TRUE */
        {"2.5.29.15", cc_bytes_of_text(der), true},
    };
    t.specs[CA] = (cc_sim_cert_spec){"ca", .extensions = extensions, .extension_count = 2};
    issue();
    t.specs[CA] = (cc_sim_cert_spec){0};
}

static void issuer_whose_key_may_not_sign_certificates(void **state) {
    (void)state;
    issue_ca_with_key_usage("\x03\x02\x07\x80"); /* digitalSignature */
    assert_path("chain", "ca is not allowed to issue");
}

static void path_that_is_too_long(void **state) {
    (void)state;
    t.specs[ROOT].path_length = 0;
    issue();
    assert_path("chain", "so many CAs");
}

static void unknown_critical_extension(void **state) {
    (void)state;
    t.specs[LEAF].extensions = &(cc_sim_extension){"1.2.3.4", cc_bytes_of_text("x"), true};
    t.specs[LEAF].extension_count = 1;
    issue();
    assert_path("chain", "critical extension");
}

static void name_constraints(void **state) {
    (void)state;
    /* Permits only the directory name CN=x. */
    cc_bytes only_x = cc_bytes_of_text("\x30\x14\xa0\x12\x30\x10\xa4\x0e\x30\x0c\x31\x0a"
                                       "\x30\x08\x06\x03\x55\x04\x03\x0c\x01x");
    t.specs[CA].extensions = &(cc_sim_extension){"2.5.29.30", only_x, true};
    t.specs[CA].extension_count = 1;
    issue();
    assert_path("chain", "critical extension");
}

/* OpenSSL looks at neither of the next two by default, so only our refusal is asserted. */
static void assert_refused(const char *text) {
    cc_chain chain;
    assert_outcome(
        cc_chain_verify(&t.appraisal, add_path(), t.appraisal.pool, no_pins, &chain, &err), "chain",
        text);
}

static void policy_constraints(void **state) {
    (void)state;
    cc_bytes explicit_policy = cc_bytes_of_text("\x30\x03\x80\x01\x01");
    t.specs[CA].extensions = &(cc_sim_extension){"2.5.29.36", explicit_policy, true};
    t.specs[CA].extension_count = 1;
    issue();
    assert_refused("not supported");
}

static void root_with_a_wrong_signature_of_its_own(void **state) {
    (void)state;
    issue();
    assert_true(X509_sign(t.ids[ROOT].cert, t.ids[CA].key, EVP_sha256()) > 0);
    assert_refused("wrong signature of its own");
}

static bool takes_rsa_key(int modulus_bits, uint64_t exponent, int top_bit) {
    CC_AUTO(BIGNUM) *n = BN_new();
    CC_AUTO(BIGNUM) *e = BN_new();
    assert_true(BN_set_bit(n, modulus_bits - 1) && BN_set_bit(n, 0) && BN_set_word(e, exponent));
    assert_true(top_bit == 0 || BN_set_bit(e, top_bit));
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    assert_true(OSSL_PARAM_BLD_push_BN(builder, "n", n) && OSSL_PARAM_BLD_push_BN(builder, "e", e));
    OSSL_PARAM *params = OSSL_PARAM_BLD_to_param(builder);
    CC_AUTO(EVP_PKEY_CTX) *context = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
    CC_AUTO(EVP_PKEY) *key = NULL;
    assert_true(EVP_PKEY_fromdata_init(context) == 1 &&
                EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params) == 1);
    OSSL_PARAM_free(params);
    OSSL_PARAM_BLD_free(builder);
    CC_AUTO(X509) *cert = NULL;
    ASSERT_OK(cc_sim_cert_issue(&t.ids[CA], &t.specs[LEAF], key, &cert, &err));
    return add(t.appraisal.pool, cert)->key != NULL;
}

static void rsa_keys(void **state) {
    (void)state;
    issue();
    assert_true(takes_rsa_key(2048, 1, 63));
    assert_false(takes_rsa_key(2048, 1, 64));
    assert_false(takes_rsa_key(2048, 1, 0));
    assert_false(takes_rsa_key(2048, 65536, 0));
    assert_false(takes_rsa_key(2047, 65537, 0));
    assert_false(takes_rsa_key(16384, 65537, 0));
}

static void damaged_extension(void **state) {
    (void)state;
    t.specs[LEAF].extensions = &(cc_sim_extension){"2.5.29.37", cc_bytes_of_text("x"), false};
    t.specs[LEAF].extension_count = 1;
    issue();
    assert_refused("damaged extension");
}

static void unsupported_key(void **state) {
    (void)state;
    issue();
    CC_AUTO(EVP_PKEY) *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-224");
    X509_free(CC_MOVE(t.ids[LEAF].cert));
    ASSERT_OK(cc_sim_cert_issue(&t.ids[CA], &t.specs[LEAF], key, &t.ids[LEAF].cert, &err));
    assert_refused("unsupported key");
}

static void issuer_whose_key_may_sign_but_is_no_ca(void **state) {
    (void)state;
    t.specs[CA].ca = false;
    issue();
    X509 *ca = t.ids[CA].cert;
    X509_EXTENSION_free(X509_delete_ext(ca, X509_get_ext_by_NID(ca, NID_key_usage, -1)));
    assert_true(X509_sign(ca, t.ids[ROOT].key, EVP_sha256()) > 0);
    assert_refused("ca is not allowed to issue");
}

static void weak_digest(void **state) {
    (void)state;
    issue();
    assert_true(X509_sign(t.ids[LEAF].cert, t.ids[CA].key, EVP_sha1()) > 0);
    assert_path("chain", "weak");
}

static void signature_by_another_key(void **state) {
    (void)state;
    issue();
    assert_true(X509_sign(t.ids[CA].cert, t.ids[LEAF].key, EVP_sha256()) > 0);
    assert_path("chain", "ca is not signed by the root");
}

static void path_among_namesakes(void **state) {
    (void)state;
    issue();
    CC_AUTO(cc_sim_identity) other_key = {0};
    CC_AUTO(X509) *expired = NULL;
    ASSERT_OK(cc_sim_identity_new(&t.ids[ROOT], &t.specs[CA], CC_SIM_P256, &other_key, &err));
    t.specs[CA].not_after = NOW - 1;
    ASSERT_OK(cc_sim_cert_issue(&t.ids[ROOT], &t.specs[CA], t.ids[CA].key, &expired, &err));
    (void)add(t.appraisal.pool, other_key.cert);
    (void)add(t.appraisal.pool, expired);
    assert_path(NULL, "a pass");
}

static void crowd_of_issuers_that_certify_each_other(void **state) {
    (void)state;
    issue();
    for (uint64_t serial = 0; serial < 100; serial++) {
        cc_sim_cert_spec spec = {serial % 2 ? "ca" : "root", serial, .ca = true, .path_length = -1};
        CC_AUTO(X509) *cert = NULL;
        ASSERT_OK(cc_sim_cert_issue(&t.ids[serial % 2 ? ROOT : CA], &spec,
                                    t.ids[serial % 2 ? CA : ROOT].key, &cert, &err));
        (void)add(t.appraisal.pool, cert);
    }
    cc_chain chain;
    const cc_cert *leaf = add(t.appraisal.pool, t.ids[LEAF].cert);
    assert_outcome(cc_chain_verify(&t.appraisal, leaf, t.appraisal.pool, no_pins, &chain, &err),
                   "chain", "too far");
}

static void vcek_issued_by_the_asvk(void **state) {
    (void)state;
    t.specs[CA].common_name = "SEV-VLEK-Milan";
    issue();
    cc_snp_leaf leaf = {add_path(), CC_SNP_MILAN, .vlek = true};
    cc_chain chain;
    assert_outcome(cc_snp_verify_chain(&t.appraisal, &leaf, &chain, &err), NULL, "a pass");
    leaf.vlek = false;
    assert_outcome(cc_snp_verify_chain(&t.appraisal, &leaf, &chain, &err), "chain",
                   "must be issued by SEV-Milan");
}

static void vcek_issued_by_a_root_named_as_an_ask(void **state) {
    (void)state;
    t.specs[CA].common_name = "SEV-Milan";
    issue();
    X509_free(CC_MOVE(t.ids[CA].cert));
    ASSERT_OK(cc_sim_cert_issue(NULL, &t.specs[CA], t.ids[CA].key, &t.ids[CA].cert, &err));
    (void)add(t.roots, t.ids[CA].cert);
    cc_snp_leaf leaf = {add(t.appraisal.pool, t.ids[LEAF].cert), CC_SNP_MILAN, .vlek = false};
    cc_chain chain;
    assert_outcome(cc_snp_verify_chain(&t.appraisal, &leaf, &chain, &err), "chain",
                   "right under ARK-Milan");
}

static void add_crl(const cc_sim_identity *issuer, cc_sim_crl_spec spec) {
    CC_AUTO(cc_buffer) der = {0};
    ASSERT_OK(cc_sim_crl_issue(issuer, &spec, &der, &err) &&
              cc_pool_add(t.appraisal.pool, cc_buffer_bytes(&der), &err));
}

static void assert_revocation(const char *reason, const char *text) {
    const cc_cert *ca = add(t.appraisal.pool, t.ids[CA].cert);
    assert_outcome(cc_chain_check_revocation(&t.appraisal, add_path(), ca, &err), reason, text);
}

static void crls_from_worst_to_best_to_revoking(void **state) {
    (void)state;
    issue();
    add_crl(&t.ids[ROOT], (cc_sim_crl_spec){.revoked = t.ids[LEAF].cert});
    assert_revocation("collateral-missing", "CRL of ca");
    add_crl(&(cc_sim_identity){t.ids[LEAF].key, t.ids[CA].cert}, (cc_sim_crl_spec){0});
    assert_revocation("signature", "signed by it");
    add_crl(&t.ids[CA], (cc_sim_crl_spec){.next_update = NOW - 1});
    assert_revocation("expired", "expired at");
    add_crl(&t.ids[CA], (cc_sim_crl_spec){.this_update = NOW + 1});
    assert_revocation("expired", "not valid before");
    add_crl(&t.ids[CA], (cc_sim_crl_spec){.revoked = t.ids[ROOT].cert});
    assert_revocation(NULL, "a pass");
    add_crl(&t.ids[CA], (cc_sim_crl_spec){.revoked = t.ids[LEAF].cert});
    assert_revocation("chain", "leaf is revoked");
}

static void expired_crl_still_revokes(void **state) {
    (void)state;
    issue();
    add_crl(&t.ids[CA], (cc_sim_crl_spec){0});
    add_crl(&t.ids[CA], (cc_sim_crl_spec){.next_update = NOW - 1, .revoked = t.ids[LEAF].cert});
    assert_revocation("chain", "leaf is revoked");
}

static void crowd_of_crls(void **state) {
    (void)state;
    issue();
    for (int i = 0; i < 64; i++) {
        add_crl(&t.ids[CA], (cc_sim_crl_spec){.next_update = NOW + i});
    }
    assert_revocation(NULL, "a pass");
    add_crl(&t.ids[CA], (cc_sim_crl_spec){0});
    const cc_cert *ca = add(t.appraisal.pool, t.ids[CA].cert);
    ASSERT_FAILS(cc_chain_check_revocation(&t.appraisal, add_path(), ca, &err), CC_ERR_LIMIT,
                 "more than 64");
}

static void assert_partial_crl_is_refused(int nid, const char *value) {
    issue();
    CC_AUTO(cc_buffer) der = {0};
    ASSERT_OK(cc_sim_crl_issue(&t.ids[CA], &(cc_sim_crl_spec){0}, &der, &err));
    const uint8_t *start = der.data;
    CC_AUTO(X509_CRL) *whole = d2i_X509_CRL(NULL, &start, (long)der.len);
    X509_EXTENSION *scope = X509V3_EXT_conf_nid(NULL, NULL, nid, value);
    uint8_t *limited = NULL;
    assert_true(X509_CRL_add_ext(whole, scope, -1) &&
                X509_CRL_sign(whole, t.ids[CA].key, EVP_sha256()) > 0);
    size_t len = (size_t)i2d_X509_CRL(whole, &limited);
    ASSERT_OK(cc_pool_add(t.appraisal.pool, (cc_bytes){limited, len}, &err));
    OPENSSL_free(limited);
    X509_EXTENSION_free(scope);
    assert_revocation("signature", "not a complete list");
}

static void crl_of_limited_scope(void **state) {
    (void)state;
    assert_partial_crl_is_refused(NID_issuing_distribution_point, "critical,onlyCA:TRUE");
}

static void delta_crl(void **state) {
    (void)state;
    assert_partial_crl_is_refused(NID_delta_crl, "critical,DER:02:01:01");
}

static void crl_by_a_key_that_may_not_sign_one(void **state) {
    (void)state;
    issue_ca_with_key_usage("\x03\x02\x02\x04"); /* keyCertSign */
    add_crl(&t.ids[CA], (cc_sim_crl_spec){0});
    assert_revocation("signature", "signed by it");
}

static void signature_is_for_one_message_key_and_scheme(void **state) {
    (void)state;
    issue();
    cc_appraisal *a = &t.appraisal;
    EVP_PKEY *leaf = add_path()->key;
    cc_bytes message = cc_bytes_of_text("message");
    CC_AUTO(cc_buffer) buffer = {0};
    ASSERT_OK(cc_sim_sign(t.ids[LEAF].key, message, &buffer, &err));
    cc_bytes signature = cc_buffer_bytes(&buffer);
    const cc_signature_scheme p256 = CC_ECDSA_P256_SHA256;
    assert_true(cc_signature_valid(a, p256, leaf, message, signature));
    assert_false(cc_signature_valid(a, p256, leaf, cc_bytes_of_text("other"), signature));
    assert_false(cc_signature_valid(a, p256, t.ids[ROOT].key, message, signature));
    assert_false(cc_signature_valid(a, CC_ECDSA_P384_SHA384, leaf, message, signature));
    assert_false(cc_signature_valid(a, CC_RSA_PKCS1_SHA256, leaf, message, signature));
    memset(buffer.data, 0, buffer.len);
    assert_false(cc_signature_valid(a, p256, leaf, message, signature));
}

static void remembered_signature_is_for_one_issuer(void **state) {
    (void)state;
    issue();
    const cc_cert *leaf = add_path();
    assert_true(cc_cert_signed_by(&t.appraisal, leaf, add(t.appraisal.pool, t.ids[CA].cert)));
    assert_false(cc_cert_signed_by(&t.appraisal, leaf, cc_pool_cert(t.roots, 0)));
}

static void point_off_the_curve(void **state) {
    (void)state;
    uint8_t xy[64] = {[31] = 1, [63] = 1};
    EVP_PKEY *key = NULL;
    ASSERT_FAILS(cc_key_from_point("P-256", CC_BYTES_OF(xy), &key, &err), CC_ERR_MALFORMED,
                 "P-256");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(sound_path_until_it_expires),
        TEST(expired_root),
        TEST(issuer_that_is_no_ca),
        TEST(issuer_whose_key_may_not_sign_certificates),
        TEST(path_that_is_too_long),
        TEST(unknown_critical_extension),
        TEST(name_constraints),
        TEST(weak_digest),
        TEST(policy_constraints),
        TEST(root_with_a_wrong_signature_of_its_own),
        TEST(rsa_keys),
        TEST(damaged_extension),
        TEST(unsupported_key),
        TEST(issuer_whose_key_may_sign_but_is_no_ca),
        TEST(expired_crl_still_revokes),
        TEST(crowd_of_crls),
        TEST(delta_crl),
        TEST(signature_by_another_key),
        TEST(path_among_namesakes),
        TEST(crowd_of_issuers_that_certify_each_other),
        TEST(vcek_issued_by_the_asvk),
        TEST(vcek_issued_by_a_root_named_as_an_ask),
        TEST(crls_from_worst_to_best_to_revoking),
        TEST(crl_of_limited_scope),
        TEST(crl_by_a_key_that_may_not_sign_one),
        TEST(signature_is_for_one_message_key_and_scheme),
        TEST(remembered_signature_is_for_one_issuer),
        TEST(point_off_the_curve),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
