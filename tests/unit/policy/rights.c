/* Policies in a database, and the decisions that follow from them. */
#include "tests/unit/policy/scene.h"

static bool reach(const scene *self, cc_destination to, const char *address_text, bool *inspect,
                  cc_error *err) {
    cc_address address;
    CC_AUTO(cc_rights) *rights = NULL;
    to.address = address_text != NULL && cc_address_parse(address_text, &address) ? &address : NULL;
    return cc_rights_load(self->database, &agent, &rights, err) &&
           cc_rights_check_network(rights, &to, inspect, err);
}

#define CONNECT(name, number, address)                                                             \
    reach(*state, (cc_destination){.host = (name), .port = (number)}, (address), &inspect, &err)
#define REQUEST(verb, name, where)                                                                 \
    reach(*state,                                                                                  \
          (cc_destination){.host = (name), .port = 443, .method = (verb), .path = (where)}, NULL,  \
          NULL, &err)

static void the_network_is_closed_by_default(void **state) {
    cc_error err;
    bool inspect = false;
    ASSERT_OK(ask(*state, true, true, "{}", &err));
    ASSERT_FAILS(CONNECT("a.test", 443, NULL), CC_ERR_UNTRUSTED,
                 "lacks the rule {\"host\": \"a.test\", \"ports\": [443]}");
    ASSERT_FAILS(ask(*state, true, false, "{'allowOut': ['a.test']}", &err), CC_ERR_UNTRUSTED,
                 "narrow access, not widen");
    ASSERT_OK(ask(*state, true, false, "{'allowOut': ['0.0.0.0/0'], 'internet': true}", &err));
    ASSERT_FAILS(CONNECT("a.test", 443, NULL), CC_ERR_UNTRUSTED, "not allowed");
}

static void the_operators_request_stands_in_until_there_is_a_policy(void **state) {
    cc_error err;
    bool inspect = true;
    ASSERT_OK(ask(*state, true, true, "{'allow': ['a.test', 'db.test:5432']}", &err));
    ASSERT_OK(CONNECT("a.test", 443, "11.0.0.1"));
    assert_false(inspect);
    ASSERT_OK(CONNECT("db.test", 5432, NULL));
    ASSERT_FAILS(CONNECT("a.test", 22, NULL), CC_ERR_UNTRUSTED, "--allow");
    ASSERT_FAILS(ask(*state, false, true, "{'allow': ['b.test']}", &err), CC_ERR_UNTRUSTED,
                 "not widen");
    ASSERT_OK(ask(*state, false, true, "{'allow': ['*']}", &err));
    ASSERT_FAILS(CONNECT("b.test", 443, NULL), CC_ERR_UNTRUSTED, "not allowed");
    set(*state, CC_LAYER_TENANT, "{'network': {'allow': ['c.test']}}");
    ASSERT_FAILS(CONNECT("a.test", 443, NULL), CC_ERR_UNTRUSTED, "tenant's policy");
    ASSERT_FAILS(ask(*state, true, true, "{'allow': ['a.test']}", &err), CC_ERR_UNTRUSTED,
                 "not widen");
}

static void only_the_tenant_names_private_addresses(void **state) {
    cc_error err;
    bool inspect = false;
    set(*state, CC_LAYER_TENANT,
        "{'network': {'allow': ['*', '0.0.0.0/0', '10.1.0.0/16:5432', 'db.test:5432', "
        "{'host': 'git.test', 'addresses': ['10.2.0.1'], 'methods': ['get']}], 'deny': "
        "['11.9.0.0/16']}}");
    set(*state, CC_LAYER_USER,
        "{'network': {'allow': [{'host': '*', 'ports': ['*'], 'addresses': ['127.0.0.1']}]}}");
    ASSERT_OK(CONNECT("a.test", 443, "11.0.0.1"));
    ASSERT_FAILS(CONNECT("a.test", 443, "127.0.0.1"), CC_ERR_UNTRUSTED,
                 "loopback address 127.0.0.1");
    ASSERT_FAILS(CONNECT("169.254.169.254", 80, NULL), CC_ERR_UNTRUSTED, "metadata address");
    ASSERT_FAILS(CONNECT("a.test", 443, "10.2.0.1"), CC_ERR_UNTRUSTED, "private address");
    ASSERT_FAILS(CONNECT("a.test", 443, "10.1.0.1"), CC_ERR_UNTRUSTED, "private address");
    ASSERT_FAILS(CONNECT("a.test", 443, "11.9.1.1"), CC_ERR_UNTRUSTED, "is denied by the tenant's");
    ASSERT_OK(CONNECT("db.test", 5432, "10.1.0.1"));
    ASSERT_OK(CONNECT("git.test", 443, NULL));
    assert_false(inspect);
    ASSERT_OK(CONNECT("git.test", 443, "10.2.0.1"));
    assert_true(inspect);
}

static void methods_and_paths_need_inspection(void **state) {
    cc_error err;
    bool inspect = false;
    set(*state, CC_LAYER_TENANT,
        "{'network': {'allow': ['a.test', 'https://b.test/v1'], "
        "'deny': [{'host': 'a.test', 'methods': ['GET'], 'paths': ['/keys']}]}}");
    ASSERT_OK(CONNECT("a.test", 443, NULL));
    assert_true(inspect);
    ASSERT_OK(REQUEST("POST", "a.test", "/keys"));
    ASSERT_FAILS(REQUEST("HEAD", "a.test", "/KEYS.json"), CC_ERR_UNTRUSTED, "is denied");
    ASSERT_OK(REQUEST("GET", "b.test", "/v1/x"));
    ASSERT_FAILS(REQUEST("GET", "b.test", "/v2"), CC_ERR_UNTRUSTED, "\"paths\": [\"/v2\"]");
    ASSERT_FAILS(CONNECT("b.test", 80, NULL), CC_ERR_UNTRUSTED, "not allowed");
}

static void e2b_options_only_narrow(void **state) {
    cc_error err;
    bool inspect = false;
    set(*state, CC_LAYER_TENANT, "{'network': {'allow': ['*.test']}}");
    ASSERT_OK(ask(*state, true, false, "{'denyOut': ['11.0.0.0/8']}", &err));
    ASSERT_OK(CONNECT("a.test", 443, "12.0.0.1"));
    ASSERT_FAILS(CONNECT("a.test", 443, "11.0.0.1"), CC_ERR_UNTRUSTED, "denied by this sandbox");
    ASSERT_OK(
        ask(*state, false, false, "{'allowOut': ['a.test'], 'denyOut': ['0.0.0.0/0']}", &err));
    ASSERT_OK(CONNECT("a.test", 443, "11.0.0.1"));
    ASSERT_FAILS(CONNECT("b.test", 443, NULL), CC_ERR_UNTRUSTED, "this sandbox's own");
    ASSERT_OK(ask(*state, false, false, "{'denyOut': ['0.0.0.0/0']}", &err));
    ASSERT_FAILS(CONNECT("a.test", 443, NULL), CC_ERR_UNTRUSTED, "denied by this sandbox");
    ASSERT_OK(ask(*state, false, false, "{'internet': false}", &err));
    ASSERT_FAILS(CONNECT("a.test", 443, NULL), CC_ERR_UNTRUSTED, "this sandbox's own");
    ASSERT_OK(ask(*state, false, false, "{}", &err));
    ASSERT_OK(CONNECT("b.test", 443, NULL));
    ASSERT_FAILS(ask(*state, true, true, "{'egressProxy': {'address': 'p.test:1'}}", &err),
                 CC_ERR_USAGE, "egressProxy is refused");
}

static void images_and_secrets_are_intersected(void **state) {
    cc_error err;
    const scene *self = *state;
    set(self, CC_LAYER_TENANT, "{'secrets': ['GH_*', 'NPM']}");
    set(self, CC_LAYER_IMAGE, "{'secrets': ['GH_READ', 'AWS']}");
    CC_AUTO(cc_rights) *rights = NULL;
    ASSERT_OK(cc_rights_load(self->database, &agent, &rights, &err));
    ASSERT_OK(cc_rights_check_secret(rights, "GH_READ", &err));
    ASSERT_FAILS(cc_rights_check_secret(rights, "AWS", &err), CC_ERR_UNTRUSTED, "tenant's policy");
    ASSERT_FAILS(cc_rights_check_secret(rights, "NPM", &err), CC_ERR_UNTRUSTED, "image's policy");
    set(self, CC_LAYER_USER, "{'images': ['team-*']}");
    ASSERT_FAILS(ask(self, true, true, "{}", &err), CC_ERR_UNTRUSTED, "lacks \"base\"");
    ASSERT_FAILS(cc_policy_readmit(self->database, &agent, &err), CC_ERR_UNTRUSTED,
                 "user's policy");
}

static void mistakes_are_named(void **state) {
    (void)state;
    cc_error err;
    json_t *document = NULL;
    static const char *const cases[][2] = {
        {"{'netwrok': {}}", "netwrok"},
        {"{'version': 2}", "version 2"},
        {"{'network': {'allow': 'a.test'}}", "must be an array"},
        {"{'network': {'allow': ['a.test', 'a*.test']}}", "allow[1]"},
        {"{'network': {'allow': ['a.test:0']}}", "port"},
        {"{'network': {'allow': ['a.test:']}}", "port"},
        {"{'network': {'allow': [{'host': 'a.test', 'ports': [65536]}]}}", "port"},
        {"{'network': {'allow': [{'host': 'a.test', 'paths': []}]}}", "paths is empty"},
        {"{'network': {'allow': [{'host': 'a.test', 'paths': ['/v1*']}]}}", "whole segment"},
        {"{'network': {'allow': [{'host': 'a.test', 'method': 'GET'}]}}", "method"},
        {"{'network': {'allow': ['10.0.0.0/33']}}", "range"},
        {"{'network': {'deny': [{'host': '*', 'addresses': ['10.0.0.1']}]}}", "as the host"},
        {"{'secrets': ['A*B']}", "only at its end"},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        if (read_policy(cases[i][0], &document, &err) || strstr(err.message, cases[i][1]) == NULL) {
            FAIL_TEST("%s: %s\n", cases[i][0], err.message);
        }
    }
}

static json_t *random_layer(unsigned *seed) {
    static const char *const rules[] = {"*",          "*.test",     "a.test",
                                        "b.test:22",  "a.test/v1",  "*.test/v1/x",
                                        "11.0.0.0/8", "10.0.0.0/8", "*:*"};
    cc_error err;
    CC_AUTO(json_t) *written = json_of("{'network': {'allow': [], 'deny': []}}");
    for (int i = rand_r(seed) % 6; i > 0; i--) {
        json_array_append_new(cc_policy_rules(written, rand_r(seed) % 6 == 0 ? "deny" : "allow"),
                              json_string(rules[(size_t)rand_r(seed) % CC_COUNT(rules)]));
    }
    json_t *layer = NULL;
    ASSERT_OK(cc_policy_read(written, &layer, &err));
    return layer;
}

/* Whatever is allowed, each layer alone allows too; and a connection that needs no inspection lets
 * no request through that would be denied. */
static void rights_never_exceed_a_layer(void **state) {
    (void)state;
    cc_error err;
    static const char *const hosts[] = {"a.test", "b.test", "c.example", "11.0.0.1", "10.0.0.1"};
    static const char *const paths[] = {"/", "/v1", "/v1/x"};
    unsigned seed = 1;
    int allowed = 0;
    CC_AUTO(json_t) *open = NULL;
    ASSERT_OK(read_policy("{'network': {'allow': ['*:*', '10.0.0.0/8:*']}}", &open, &err));
    for (int round = 0; round < 20000; round++) {
        cc_rights all = {0};
        for (size_t i = 0; i < CC_LAYER_COUNT; i++) {
            all.layers[i] =
                i == CC_LAYER_TENANT || rand_r(&seed) % 3 > 0 ? random_layer(&seed) : NULL;
        }
        cc_destination to = {.host = hosts[(size_t)rand_r(&seed) % CC_COUNT(hosts)],
                             .port = rand_r(&seed) % 4 == 0 ? 22 : 443};
        bool inspect = false;
        bool connects = cc_rights_check_network(&all, &to, &inspect, &err);
        to.method = "GET";
        to.path = paths[(size_t)rand_r(&seed) % CC_COUNT(paths)];
        bool passes = cc_rights_check_network(&all, &to, NULL, &err);
        assert_true(passes ? connects : !connects || inspect);
        allowed += passes;
        for (size_t i = 0; i < CC_LAYER_COUNT; i++) {
            cc_rights alone = {.layers = {all.layers[i] == NULL ? open : all.layers[i]}};
            cc_rights below_open = {.layers = {open, all.layers[i]}};
            assert_true(!passes ||
                        cc_rights_check_network(i == CC_LAYER_TENANT ? &alone : &below_open, &to,
                                                NULL, &err));
            json_decref(all.layers[i]);
        }
    }
    assert_in_range(allowed, 500, 10000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_network_is_closed_by_default),
        TEST(the_operators_request_stands_in_until_there_is_a_policy),
        TEST(only_the_tenant_names_private_addresses),
        TEST(methods_and_paths_need_inspection),
        TEST(e2b_options_only_narrow),
        TEST(images_and_secrets_are_intersected),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(rights_never_exceed_a_layer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
