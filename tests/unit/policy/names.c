/* Addresses, host names and paths, as pure functions: nothing is resolved or dialled. */
#include "host/broker/policy/names.h"

#include "host/broker/policy/address.h"
#include "tests/unit/unit.h"

static cc_address address_of(const char *text) {
    cc_address address;
    assert_true(cc_address_parse(text, &address));
    return address;
}

static void addresses_have_their_kinds(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"127.0.0.1", "loopback"},
        {"127.255.255.254", "loopback"},
        {"0.0.0.0", "loopback"},
        {"::1", "loopback"},
        {"::", "loopback"},
        {"::ffff:127.0.0.1", "loopback"},
        {"10.1.2.3", "private"},
        {"172.16.0.0", "private"},
        {"172.31.255.255", "private"},
        {"192.168.0.1", "private"},
        {"100.64.0.1", "private"},
        {"fd12::1", "private"},
        {"::ffff:a00:1", "private"},
        {"169.254.1.1", "link-local"},
        {"fe80::1", "link-local"},
        {"169.254.169.254", "metadata"},
        {"169.254.170.2", "metadata"},
        {"168.63.129.16", "metadata"},
        {"100.100.100.200", "metadata"},
        {"fd00:ec2::254", "metadata"},
        {"224.0.0.1", "reserved"},
        {"255.255.255.255", "reserved"},
        {"64:ff9b::7f00:1", "reserved"},
        {"2002:7f00:1::", "reserved"},
        {"::127.0.0.1", "reserved"},
        {"2001::1", "reserved"},
        {"ff02::1", "reserved"},
        {"198.18.0.1", "reserved"},
        {"172.15.255.255", NULL},
        {"172.32.0.0", NULL},
        {"100.128.0.0", NULL},
        {"11.0.0.1", NULL},
        {"223.255.255.255", NULL},
        {"2600::1", NULL},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        cc_address address = address_of(cases[i][0]);
        const char *kind = cc_address_kind(&address, NULL);
        if (strcmp(kind == NULL ? "" : kind, cases[i][1] == NULL ? "" : cases[i][1]) != 0) {
            FAIL_TEST("%s is %s\n", cases[i][0], kind == NULL ? "public" : kind);
        }
    }
}

static bool names(const char *text, const char *address_text) {
    cc_address_range range;
    cc_address address = address_of(address_text);
    assert_true(cc_range_parse(text, &range));
    assert_true(!cc_range_names(&range, &address) || cc_range_names_any(&range));
    return cc_range_names(&range, &address);
}

static void only_a_narrow_range_names_an_address(void **state) {
    (void)state;
    assert_true(names("10.0.0.0/8", "10.9.9.9"));
    assert_true(names("10.255.0.1/8", "10.9.9.9"));
    assert_true(names("169.254.169.254", "169.254.169.254"));
    assert_true(names("::ffff:127.0.0.1", "127.0.0.1"));
    assert_false(names("10.0.0.0/9", "10.128.0.0"));
    assert_false(names("0.0.0.0/0", "127.0.0.1"));
    assert_false(names("0.0.0.0/1", "10.0.0.1"));
    assert_false(names("::/0", "::1"));
    assert_false(names("::/3", "127.0.0.1"));
    assert_false(names("169.254.0.0/16", "169.254.169.254"));
    assert_false(names("168.63.0.0/16", "168.63.129.16"));
    cc_address_range range;
    assert_true(cc_range_parse("0.0.0.0/0", &range) && !cc_range_names_any(&range));
    assert_false(cc_range_parse("10.0.0.0/33", &range) || cc_range_parse("10.0.0.0/", &range) ||
                 cc_range_parse("10.0.0.0/+8", &range) || cc_range_parse("10.1/8", &range));
}

static void hosts_have_one_spelling(void **state) {
    (void)state;
    cc_error err;
    char host[CC_HOST_SIZE];
    static const char *const same[][2] = {{"API.Example.test.", "api.example.test"},
                                          {"[::FFFF:10.0.0.1]", "10.0.0.1"},
                                          {"[2600:0::1]", "2600::1"},
                                          {"1e100.test", "1e100.test"}};
    for (size_t i = 0; i < CC_COUNT(same); i++) {
        ASSERT_OK(cc_host_normalise(same[i][0], host, &err));
        assert_string_equal(host, same[i][1]);
    }
    static const char *const refused[] = {
        "",           ".",          "a..b",   "2130706433",    "0x7f.1",    "127.1",
        "0177.0.0.1", "0x7f000001", "a b",    "a/b",           "a@b",       "a.test:80",
        "[a.test]",   "-a.test",    "*.test", "\xc3\xa9.test", "fe80::1%lo"};
    for (size_t i = 0; i < CC_COUNT(refused); i++) {
        ASSERT_FAILS(cc_host_normalise(refused[i], host, &err), CC_ERR_USAGE, "not a host name");
    }
    assert_true(cc_host_matches("*.example.test", "a.b.example.test"));
    assert_false(cc_host_matches("*.example.test", "example.test"));
    assert_false(cc_host_matches("*.example.test", "badexample.test"));
    assert_false(cc_host_matches("example.test", "example.test.evil.test"));
    assert_false(cc_host_matches("10.0.0.0/8", "10.0.0.1.test"));
}

static void ambiguous_paths_are_refused(void **state) {
    (void)state;
    cc_error err;
    static const char *const refused[] = {"",
                                          "a",
                                          "/a/../b",
                                          "/a/./b",
                                          "/a/..",
                                          "/a/%2e%2e/b",
                                          "/a/%2E./b",
                                          "/a/%252e%252e/b",
                                          "/a%2f..%2fb",
                                          "/a/..;x/b",
                                          "/a/..%20/b",
                                          "/a/..%3f",
                                          "/a\\b",
                                          "/a%5cb",
                                          "/a%00",
                                          "/a%0d%0a",
                                          "//a",
                                          "/a//b",
                                          "/a%",
                                          "/a%2",
                                          "/a%zz",
                                          "/a b",
                                          "/a#b",
                                          "/a?b",
                                          "/%2525252525"};
    for (size_t i = 0; i < CC_COUNT(refused); i++) {
        CC_AUTO(cc_buffer) path = {0};
        ASSERT_FAILS(cc_path_normalise(cc_bytes_of_text(refused[i]), &path, &err), CC_ERR_MALFORMED,
                     "path");
    }
    CC_AUTO(cc_buffer) path = {0};
    ASSERT_OK(
        cc_path_normalise(cc_bytes_of_text("/%61dmin/@scope%2fname/.../a..b/%20"), &path, &err));
    assert_string_equal(cc_buffer_text(&path), "/admin/@scope%2fname/.../a..b/%20");
}

static void allowing_is_narrow_and_denying_wide(void **state) {
    (void)state;
    assert_true(cc_path_is_under("/", "/x") && cc_path_is_under("/v1", "/v1") &&
                cc_path_is_under("/v1/", "/v1/x") &&
                cc_path_is_under("/r/*/issues", "/r/a/issues/1"));
    assert_false(cc_path_is_under("/v1", "/v10") || cc_path_is_under("/v1", "/V1") ||
                 cc_path_is_under("/v1/x", "/v1\0x") ||
                 cc_path_is_under("/r/*/issues", "/r/a%2fb/issues"));
    static const char *const denied[] = {"/a/keys",      "/A/KEYS/1",   "/a%2fkeys",
                                         "/a/keys.json", "/a;x/keys;y", "/a/;x/keys",
                                         "/a%2f/keys",   "/a/keys%20",  "/a/%256beys"};
    for (size_t i = 0; i < CC_COUNT(denied); i++) {
        assert_true(cc_path_may_be_under("/a/keys", denied[i]));
    }
    assert_true(cc_path_may_be_under("/p/*/tokens", "/p/group%2fproject/tokens"));
    assert_false(cc_path_may_be_under("/a/keys", "/a/keystone") ||
                 cc_path_may_be_under("/a/keys", "/a") ||
                 cc_path_may_be_under("/a/keys", "/b/a/keys"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_have_their_kinds),
        cmocka_unit_test(only_a_narrow_range_names_an_address),
        cmocka_unit_test(hosts_have_one_spelling),
        cmocka_unit_test(ambiguous_paths_are_refused),
        cmocka_unit_test(allowing_is_narrow_and_denying_wide),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
