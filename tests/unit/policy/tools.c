/* Rules for tools, approval flags and timed grants. */
#include "host/broker/policy/arguments.h"
#include "host/broker/policy/timed.h"
#include "tests/unit/policy/scene.h"

static bool call(const scene *self, const char *name, const char *text, cc_tool_terms *terms,
                 cc_error *err) {
    CC_AUTO(cc_rights) *rights = NULL;
    CC_AUTO(json_t) *arguments = json_of(text);
    cc_tool_terms_drop(terms);
    return cc_rights_load(self->database, &agent, &rights, err) &&
           cc_rights_check_tool(rights, &(cc_tool_use){name, NULL, arguments}, terms, err);
}

#define CALL(name, arguments) call(*state, (name), (arguments), &terms, &err)
#define ASSERT_DENIED(name, arguments, text)                                                       \
    ASSERT_FAILS(CALL((name), (arguments)), CC_ERR_UNTRUSTED, (text))

static bool grant(const scene *self, cc_layer layer, bool by_operator, const char *text,
                  cc_error *err) {
    CC_AUTO(json_t) *rules = json_of(text);
    CC_AUTO(json_t) *made = NULL;
    cc_subject user = {.tenant = agent.tenant, .user = agent.user};
    cc_timed_grant asked = {.subject = layer == CC_LAYER_USER ? &user : &agent,
                            .hosts = json_object_get(rules, "allow"),
                            .tools = json_object_get(rules, "tools"),
                            .life_ms = 3600000,
                            .reason = "",
                            .granted_by = "a",
                            .by_operator = by_operator};
    return cc_timed_grant_add(self->database, &asked, &made, err);
}

static void let_grants_lapse(const scene *self) {
    cc_error err;
    ASSERT_OK(cc_database_run(self->database, "UPDATE policy_grants SET expires_ms = created_ms",
                              json_array(), NULL, &err));
}

static void tools_are_closed_by_default(void **state) {
    cc_error err;
    CC_AUTO(cc_tool_terms) terms = {0};
    ASSERT_DENIED("fs/read", "{}", "tenant's policy: it lacks the rule {\"tool\": \"fs/read\"}");
    ASSERT_FAILS(ask(*state, true, false, "{'tools': ['fs/read']}", &err), CC_ERR_UNTRUSTED,
                 "not widen");
    ASSERT_OK(ask(*state, true, false, "{'tools': ['*']}", &err));
    ASSERT_DENIED("fs/read", "{}", "tenant's policy");
    ASSERT_OK(ask(*state, true, true, "{'tools': ['fs', '*/status']}", &err));
    ASSERT_OK(CALL("fs/read", "{}") && CALL("git/status", "{}"));
    ASSERT_DENIED("git/push/status", "{}", "--tool");
    ASSERT_DENIED("FS/read", "{}", "--tool");
    set(*state, CC_LAYER_TENANT, "{'tools': {'allow': ['*'], 'deny': ['fs/WRITE']}}");
    ASSERT_DENIED("fs/write", "{}", "is denied by the tenant's");
    ASSERT_OK(ask(*state, false, false, "{}", &err));
    ASSERT_DENIED("git/push", "{}", "this sandbox's own");
}

static void paths_are_canonical_and_stay_under_their_roots(void **state) {
    cc_error err;
    CC_AUTO(cc_tool_terms) terms = {0};
    set(*state, CC_LAYER_TENANT,
        "{'tools': {'allow': [{'tool': 'fs/*', 'arguments': {'path': {'under': ['/w/']}}}],"
        "'deny': [{'tool': 'fs/write', 'arguments': {'path': {'under': ['/w/.git']}}}]}}");
    ASSERT_OK(CALL("fs/read", "{'path': '/../w//b/.././..a/.../', 'other': '/x/..'}"));
    assert_string_equal(cc_json_text(terms.arguments, "path"), "/w/..a/...");
    assert_string_equal(cc_json_text(terms.arguments, "other"), "/x/..");
    ASSERT_OK(CALL("fs/read", "{'path': ['/w', '/w/.git']}"));
    static const char *const outside[] = {"{'path': '/w/../etc'}",
                                          "{'path': '/work'}",
                                          "{'path': '/W/a'}",
                                          "{'path': 'w/a'}",
                                          "{'path': '~/w'}",
                                          "{'path': '/w/..\\\\etc'}",
                                          "{'path': '/w/a\\n'}",
                                          "{'path': '/w/%2E%2e/etc'}",
                                          "{'path': ['/w/a', '/etc']}",
                                          "{'path': []}",
                                          "{'path': {'a': '/w'}}",
                                          "{'path': null}",
                                          "{'path': ''}",
                                          "{'path': '/w', 'PATH': '/'}",
                                          "{}"};
    for (size_t i = 0; i < CC_COUNT(outside); i++) {
        ASSERT_DENIED("fs/read", outside[i], "\"path\" must be an absolute path and meet");
    }
    ASSERT_OK(CALL("fs/write", "{'path': '/w/.gitignore'}"));
    ASSERT_DENIED("fs/write", "{'path': '/w/a/../.git/config'}", "is denied");
    ASSERT_DENIED("fs/write", "{'path': ['/w/a', '/w/.GIT']}", "is denied");
}

/* Y: it meets the constraint. ?: neither an allow rule nor a deny rule lets it pass. */
static void constraints_fail_closed(void **state) {
    (void)state;
    cc_error err;
    static const char *const cases[][3] = {
        {"{'a': {'one_of': ['main', 'dev']}}", "{'a': 'dev'}", "Y"},
        {"{'a': {'one_of': ['main']}}", "{'a': 'x'}", "-"},
        {"{'a': {'one_of': ['main']}}", "{'a': 'Main'}", "?"},
        {"{'a': {'one_of': [true]}}", "{'a': 'true'}", "?"},
        {"{'a': {'one_of': [true]}}", "{'a': false}", "-"},
        {"{'a': {'one_of': [1]}}", "{'a': 1.0}", "Y"},
        {"{'a': {'one_of': [9007199254740992]}}", "{'a': 9007199254740993}", "?"},
        {"{'a': {'like': ['a*b*c']}}", "{'a': 'abxbcc'}", "Y"},
        {"{'a': {'like': ['*@a.test']}}", "{'a': 'x@a.test.b'}", "-"},
        {"{'a': {'like': ['*']}}", "{'a': 1}", "?"},
        {"{'a': {'min': 1, 'max': 5}}", "{'a': [1, 5]}", "Y"},
        {"{'a': {'min': 1, 'max': 5}}", "{'a': [0, 5.5]}", "-"},
        {"{'a': {'max': 5}}", "{'a': '9'}", "?"},
        {"{'a': {'min': 5}}", "{'a': '9'}", "?"},
        {"{'a': {'under': ['/w']}}", "{'a': '/x/f'}", "-"},
        {"{'a': {'max': 5}}", "{}", "?"},
        {"{'a': {'max': 5}, 'b': {'max': 5}}", "{'a': 1, 'b': 9}", "?"},
        {"{'a': {'max': 5, 'optional': true}, 'b': {'max': 5}}", "{'b': 1}", "Y"},
        {"{'a': {'max': 5, 'optional': true}, 'b': {'max': 5}}", "{'b': 9}", "-"},
        {"{'task_s': {'max': 5, 'optional': true}}", "{'Ta\\u017F\\u212AS': 9}", "?"},
        {"{'/a/b': {'max': 5}}", "{'a': [{'b': 1}, {'b': 2}]}", "Y"},
        {"{'/a/b': {'max': 5}}", "{'a': [{'b': 1}, {}]}", "?"},
        {"{'/a/b': {'max': 5, 'optional': true}}", "{'a': 'text'}", "?"},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        CC_AUTO(json_t) *written = json_of(cases[i][0]);
        CC_AUTO(json_t) *arguments = json_of(cases[i][1]);
        CC_AUTO(json_t) *constraints = NULL;
        cc_constraints_verdict verdict;
        size_t work = CC_ARGUMENTS_WORK_MAX;
        ASSERT_OK(cc_constraints_read(written, &constraints, &err) &&
                  cc_constraints_judge(constraints, arguments, &work, &verdict, &err));
        if (strcmp(cases[i][2], verdict.unmet == NULL ? "Y" : verdict.touched ? "?" : "-") != 0) {
            FAIL_TEST("%s on %s is not %s\n", cases[i][0], cases[i][1], cases[i][2]);
        }
        work = 8;
        ASSERT_FAILS(cc_constraints_judge(constraints, arguments, &work, &verdict, &err),
                     CC_ERR_LIMIT, "too large");
    }
}

static void arguments_too_large_to_judge_are_refused(void **state) {
    cc_error err;
    const scene *self = *state;
    static const char *const lists[] = {"'allow': ['*'], 'deny'", "'allow'"};
    CC_AUTO(json_t) *arguments = json_pack("{s:o}", "a", json_sprintf("%01000000d", 0));
    for (size_t i = 0; i < CC_COUNT(lists); i++) {
        char text[256];
        (void)snprintf(
            text, sizeof text,
            "{'tools': {%s: [{'tool': 'a/b', 'arguments': {'a': {'like': ['%0100d']}}}]}}",
            lists[i], 1);
        set(self, CC_LAYER_TENANT, text);
        CC_AUTO(cc_rights) *rights = NULL;
        CC_AUTO(cc_tool_terms) terms = {0};
        ASSERT_OK(cc_rights_load(self->database, &agent, &rights, &err));
        ASSERT_FAILS(
            cc_rights_check_tool(rights, &(cc_tool_use){"a/b", NULL, arguments}, &terms, &err),
            CC_ERR_LIMIT, "too large");
    }
}

static void a_users_sandboxes_share_a_rate(void **state) {
    cc_error err;
    static cc_rates rates = {.lock = PTHREAD_MUTEX_INITIALIZER};
    CC_AUTO(cc_tool_terms) terms = {0};
    cc_subject sibling = {.tenant = agent.tenant, .user = agent.user, .sandbox = "other"};
    cc_subject stranger = {.tenant = agent.tenant, .user = "other", .sandbox = "third"};
    set(*state, CC_LAYER_TENANT, "{'tools': {'allow': ['*', {'tool': 'mail', 'per_minute': 1}]}}");
    ASSERT_OK(CALL("mail/send", "{}") && cc_tool_terms_spend(&terms, &agent, &rates, &err));
    ASSERT_FAILS(CALL("mail/reply", "{}") && cc_tool_terms_spend(&terms, &sibling, &rates, &err),
                 CC_ERR_LIMIT, "mail/* is limited to 1 calls a minute by the tenant's");
    ASSERT_OK(cc_tool_terms_spend(&terms, &stranger, &rates, &err));
    ASSERT_OK(CALL("fs/read", "{}") && cc_tool_terms_spend(&terms, &agent, &rates, &err));
}

static void a_network_rule_can_ask_for_approval(void **state) {
    cc_error err;
    const scene *self = *state;
    set(self, CC_LAYER_TENANT, "{'network': {'allow': ['*.test']}}");
    set(self, CC_LAYER_USER,
        "{'network': {'allow': ['*', {'host': '11.0.0.0/8', 'approval': true},"
        "{'host': 'a.test', 'methods': ['DELETE'], 'paths': ['/repo'], 'approval': true}]}}");
    CC_AUTO(cc_rights) *rights = NULL;
    cc_address address;
    bool inspect = false;
    ASSERT_OK(cc_rights_load(self->database, &agent, &rights, &err));
    cc_destination to = {.host = "b.test", .port = 443};
    ASSERT_OK(cc_rights_check_network(rights, &to, &inspect, &err));
    assert_false(inspect);
    to.address = cc_address_parse("11.0.0.1", &address) ? &address : NULL;
    ASSERT_OK(cc_rights_check_network(rights, &to, &inspect, &err));
    assert_true(inspect);
    assert_true(cc_rights_need_approval(rights, &to));
    assert_true(cc_rights_need_approval(
        rights, &(cc_destination){"a.test", 443, NULL, "delete", "/REPO/x"}));
    assert_false(
        cc_rights_need_approval(rights, &(cc_destination){"a.test", 443, NULL, "GET", "/repo"}));
}

static bool reach(const scene *self, const char *host, cc_error *err) {
    CC_AUTO(cc_rights) *rights = NULL;
    return cc_rights_load(self->database, &agent, &rights, err) &&
           cc_rights_check_network(rights, &(cc_destination){.host = host, .port = 443}, NULL, err);
}

static void digest(const scene *self, char out[CC_RIGHTS_DIGEST_SIZE]) {
    cc_error err;
    CC_AUTO(cc_rights) *rights = NULL;
    ASSERT_OK(cc_rights_load(self->database, &agent, &rights, &err) &&
              cc_rights_digest(rights, out, &err));
}

static void a_grant_widens_one_layer_and_lapses(void **state) {
    cc_error err;
    char before[CC_RIGHTS_DIGEST_SIZE];
    char now[CC_RIGHTS_DIGEST_SIZE];
    set(*state, CC_LAYER_TENANT, "{'network': {'allow': ['*.test']}}");
    set(*state, CC_LAYER_USER, "{'network': {'allow': ['a.test'], 'deny': ['c.test']}}");
    digest(*state, before);
    ASSERT_FAILS(grant(*state, CC_LAYER_USER, true, "{'allow': ['a.example']}", &err),
                 CC_ERR_UNTRUSTED, "tenant's policy");
    ASSERT_FAILS(grant(*state, CC_LAYER_SANDBOX, true, "{'allow': ['b.test']}", &err),
                 CC_ERR_UNTRUSTED, "user's policy");
    ASSERT_OK(grant(*state, CC_LAYER_USER, true, "{'allow': ['*']}", &err));
    ASSERT_OK(reach(*state, "b.test", &err));
    ASSERT_FAILS(reach(*state, "c.test", &err), CC_ERR_UNTRUSTED, "is denied");
    ASSERT_FAILS(reach(*state, "a.example", &err), CC_ERR_UNTRUSTED, "tenant's policy");
    digest(*state, now);
    assert_string_not_equal(before, now);
    let_grants_lapse(*state);
    ASSERT_FAILS(reach(*state, "b.test", &err), CC_ERR_UNTRUSTED, "user's policy");
    digest(*state, now);
    assert_string_equal(before, now);
    for (int i = 0; i < CC_TIMED_GRANTS_MAX; i++) {
        ASSERT_OK(grant(*state, CC_LAYER_USER, true, "{'allow': ['*']}", &err));
    }
    ASSERT_FAILS(grant(*state, CC_LAYER_USER, true, "{'allow': ['*']}", &err), CC_ERR_LIMIT,
                 "at most 16");
}

static void only_the_operator_widens_a_stand_in_and_nothing_keeps_a_grant(void **state) {
    cc_error err;
    const scene *self = *state;
    CC_AUTO(cc_tool_terms) terms = {0};
    ASSERT_OK(ask(self, true, true, "{'tools': ['fs']}", &err));
    ASSERT_OK(grant(self, CC_LAYER_SANDBOX, false, "{'allow': ['*'], 'tools': ['*']}", &err));
    ASSERT_FAILS(reach(self, "a.test", &err), CC_ERR_UNTRUSTED, "not allowed");
    ASSERT_OK(grant(self, CC_LAYER_SANDBOX, true, "{'allow': ['a.test'], 'tools': ['git']}", &err));
    ASSERT_OK(reach(self, "a.test", &err) && CALL("git/push", "{}"));

    CC_AUTO(cc_rights) *forks = NULL;
    cc_subject child = {.tenant = agent.tenant, .user = agent.user, .sandbox = "child"};
    ASSERT_OK(cc_policy_inherit(self->database, agent.sandbox, child.sandbox, &err) &&
              cc_rights_load(self->database, &child, &forks, &err));
    assert_true(cc_rights_offer_tool(forks, &(cc_tool_use){.name = "fs/read"}));
    assert_false(cc_rights_offer_tool(forks, &(cc_tool_use){.name = "git/push"}));

    ASSERT_OK(ask(self, false, true, "{'allow': ['a.test']}", &err));
    let_grants_lapse(self);
    ASSERT_FAILS(reach(self, "a.test", &err), CC_ERR_UNTRUSTED, "not allowed");
    set(self, CC_LAYER_TENANT, "{'tools': {'allow': ['*']}}");
    ASSERT_DENIED("git/push", "{}", "this sandbox's own");
}

static void a_tool_that_is_denied_outright_is_not_offered(void **state) {
    cc_error err;
    const scene *self = *state;
    CC_AUTO(cc_rights) *rights = NULL;
    set(self, CC_LAYER_TENANT, "{'tools': {'allow': ['*'], 'deny': ['git/push']}}");
    ASSERT_OK(cc_rights_load(self->database, &agent, &rights, &err));
    assert_true(cc_rights_offer_tool(rights, &(cc_tool_use){.name = "git/pull"}));
    assert_false(cc_rights_offer_tool(rights, &(cc_tool_use){.name = "git/push"}));
}

static void mistakes_are_named(void **state) {
    (void)state;
    cc_error err;
    static const char *const cases[][2] = {
        {"{'alow': []}", "alow"},
        {"{'allow': ['a', '/b']}", "allow[1]"},
        {"{'allow': ['a/b c']}", "no space"},
        {"{'allow': [{'tool': 'a', 'per_minute': 0}]}", "per_minute"},
        {"{'deny': [{'tool': 'a', 'approval': true}]}", "in an allow rule"},
        {"{'allow': [{'tool': 'a', 'arguments': {}}]}", "1 to 32"},
        {"{'allow': [{'tool': 'a', 'arguments': {'p': {'optional': true}}}]}", "p: a constraint"},
        {"{'allow': [{'tool': 'a', 'arguments': {'p': {'under': ['w']}}}]}", "absolute"},
        {"{'allow': [{'tool': 'a', 'arguments': {'p': {'under': ['/w/*']}}}]}", "no *"},
        {"{'allow': [{'tool': 'a', 'arguments': {'p': {'like': []}}}]}", "like is empty"},
        {"{'allow': [{'tool': 'a', 'arguments': {'p': {'regex': 'a'}}}]}", "regex"},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        CC_AUTO(json_t) *written = json_of(cases[i][0]);
        CC_AUTO(json_t) *rules = NULL;
        if (cc_tool_rules_read(written, &rules, &err) || strstr(err.message, cases[i][1]) == NULL) {
            FAIL_TEST("%s: %s\n", cases[i][0], err.message);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(arguments_too_large_to_judge_are_refused),
        TEST(a_tool_that_is_denied_outright_is_not_offered),
        TEST(tools_are_closed_by_default),
        TEST(paths_are_canonical_and_stay_under_their_roots),
        cmocka_unit_test(constraints_fail_closed),
        TEST(a_users_sandboxes_share_a_rate),
        TEST(a_network_rule_can_ask_for_approval),
        TEST(a_grant_widens_one_layer_and_lapses),
        TEST(only_the_operator_widens_a_stand_in_and_nothing_keeps_a_grant),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
