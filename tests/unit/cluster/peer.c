/* Whom a broker takes for another broker. */
#include "host/broker/cluster/peer.h"

#include "tests/unit/unit.h"

/* Whether a broker under `ca` accepts a client that `issuer` has certified as `name`. */
static bool accepts(EVP_PKEY *ca, EVP_PKEY *issuer, const char *name) {
    cc_error err;
    CC_AUTO(SSL_CTX) *broker = NULL;
    CC_AUTO(SSL_CTX) *stranger = SSL_CTX_new(TLS_client_method());
    CC_AUTO(EVP_PKEY) *key = NULL;
    CC_AUTO(X509) *certificate = NULL;
    ASSERT_OK(cc_peer_context(ca, "a", &broker, &err));
    ASSERT_OK(cc_key_generate(&key, &err));
    ASSERT_OK(cc_key_certify(key, name, issuer, "cc-sandbox deployment", &certificate, &err));
    assert_int_equal(SSL_CTX_use_cert_and_key(stranger, certificate, key, NULL, 1), 1);

    CC_AUTO(SSL) *server = SSL_new(broker);
    CC_AUTO(SSL) *client = SSL_new(stranger);
    BIO *ends[2];
    assert_int_equal(BIO_new_bio_pair(&ends[0], 0, &ends[1], 0), 1);
    SSL_set_bio(server, ends[0], ends[0]);
    SSL_set_bio(client, ends[1], ends[1]);
    int status = 0;
    for (int flight = 0; flight < 2; flight++) {
        (void)SSL_connect(client);
        status = SSL_accept(server);
    }
    return status == 1;
}

static void a_peer_is_certified_as_one_by_the_deployment(void **state) {
    (void)state;
    cc_error err;
    CC_AUTO(EVP_PKEY) *ca = NULL;
    CC_AUTO(EVP_PKEY) *other = NULL;
    ASSERT_OK(cc_key_generate(&ca, &err) && cc_key_generate(&other, &err));
    assert_true(accepts(ca, ca, "cc-broker peer b"));
    assert_false(accepts(ca, other, "cc-broker peer b"));
    assert_false(accepts(ca, ca, "cc-broker"));
}

static void a_greeting_of_another_version_is_refused(void **state) {
    (void)state;
    cc_error err;
    CC_AUTO(cc_peer_greeting) greeting = {0};
    ASSERT_FAILS(cc_peer_greeting_decode(cc_bytes_of_text("{\"version\": 2}"), &greeting, &err),
                 CC_ERR_MALFORMED, "another version");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_peer_is_certified_as_one_by_the_deployment),
        cmocka_unit_test(a_greeting_of_another_version_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
