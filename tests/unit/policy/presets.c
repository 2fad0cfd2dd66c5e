/* What each preset lets a credential do. */
#include <stdio.h>

#include "host/broker/policy/preset.h"
#include "tests/unit/unit.h"

#define ID "0123456789abcdef0123456789abcdef01234567"

static json_t *github(void) {
    return json_pack("{s:s, s:[ss], s:[ss]}", "name", "github", "repositories", "acme/app",
                     "tools/*", "refs", "agent/*", "refs/tags/nightly");
}

/* Each line is + or -, the method and the path. */
static void expect(json_t *owned, const char *const *lines) {
    cc_error err;
    CC_AUTO(json_t) *preset = owned;
    CC_AUTO(json_t) *hosts = NULL;
    ASSERT_OK(cc_preset_check(preset, &hosts, &err));
    for (; *lines != NULL; lines++) {
        const char *path = strchr(*lines, '/');
        CC_AUTO_FREE char *method = strndup(*lines + 1, strcspn(*lines + 1, " "));
        bool check_body = false;
        if (cc_preset_check_request(preset, method, path, &check_body, &err) != (**lines == '+')) {
            FAIL_TEST("%s\n", *lines);
        }
        assert_true(**lines == '-' || check_body == (strstr(path, "git-receive-pack") != NULL));
    }
}

static void github_is_scoped(void **state) {
    (void)state;
    expect(github(), (const char *[]){"+GET /acme/app.git/info/refs",
                                      "+POST /Acme/App/git-upload-pack",
                                      "+POST /acme/app.git/git-receive-pack",
                                      "+GET /tools/any.git/info/refs",
                                      "+GET /repos/acme/app",
                                      "+GET /api/v3/repos/acme/app/contents/a",
                                      "+POST /repos/acme/app/pulls",
                                      "+POST /repos/acme/app/issues/12/comments",
                                      "+GET /user",
                                      "-GET /acme/app2.git/info/refs",
                                      "-GET /acme/ap/info/refs",
                                      "-GET /toolshed/x/info/refs",
                                      "-POST /stranger/app.git/git-receive-pack",
                                      "-GET /repos/acme/app.git",
                                      "-GET /repos/acme/app%2f",
                                      "-POST /acme/app.git/git-receive-pack/",
                                      "-POST /acme/app.git/info/lfs/objects/batch",
                                      "-POST /graphql",
                                      "-POST /gists",
                                      "-POST /user/keys",
                                      "-POST /authorizations",
                                      "-POST /login/oauth/access_token",
                                      "-POST /app/installations/1/access_tokens",
                                      "-POST /repos/acme/app/keys",
                                      "-GET /repos/acme/app/hooks",
                                      "-POST /repos/acme/app/actions/runners/registration-token",
                                      "-PUT /repos/acme/app/contents/a",
                                      "-PATCH /repos/acme/app/git/refs/heads/main",
                                      "-POST /repos/acme/app/merges",
                                      "-PUT /repos/acme/app/pulls/1/merge",
                                      "-POST /repos/acme/app/pulls/1/reviews",
                                      "-POST /repos/acme/app/forks",
                                      "-DELETE /repos/acme/app",
                                      "-GET /",
                                      NULL});
}

static void the_others_mint_nothing(void **state) {
    (void)state;
    expect(json_pack("{s:s}", "name", "npm"),
           (const char *[]){"+GET /left-pad", "+GET /@a%2fb", "+GET /a/-/a-1.0.0.tgz",
                            "+POST /-/npm/v1/security/advisories/bulk", "-GET /-/npm/v1/tokens",
                            "-POST /-/npm/v1/tokens", "-GET /-%2fnpm/v1/tokens",
                            "-POST /-/v1/login", "-PUT /-/user/org.couchdb.user:a",
                            "-PUT /left-pad", NULL});
    expect(json_pack("{s:s, s:b}", "name", "npm", "publish", true),
           (const char *[]){"+PUT /@a%2fb", "-PUT /a/-rev/1", "-PUT /a%2f-rev%2f1",
                            "-PUT /@a%2fb%2f-rev%2f1", "-DELETE /a", "-PUT /-%2fuser%2fa", NULL});
    expect(json_pack("{s:s}", "name", "anthropic"),
           (const char *[]){"+POST /v1/messages", "+POST /v1/messages/count_tokens",
                            "-POST /v1/organizations/api_keys/1",
                            "-POST /api/oauth/claude_cli/create_api_key", "-POST /v1/oauth/token",
                            NULL});
    expect(json_pack("{s:s}", "name", "openai"),
           (const char *[]){"+POST /v1/responses", "+GET /v1/realtime",
                            "-POST /v1/realtime/client_secrets", "-POST /v1/realtime/sessions",
                            "-POST /v1/organization/admin_api_keys", "-POST /v1/chatkit/sessions",
                            NULL});
}

static void add_line(cc_buffer *body, const char *text, bool with_capabilities) {
    cc_error err;
    cc_bytes capabilities = {(const uint8_t *)"\0 report-status", with_capabilities ? 15 : 0};
    ASSERT_OK(cc_buffer_printf(body, &err, "%04zx%s", 4 + strlen(text) + capabilities.len, text));
    ASSERT_OK(cc_buffer_append(body, capabilities, &err));
}

/* A push of an allowed ref, then `line`. No start of it may pass before all of the commands are
 * there. */
static bool push(const char *line, cc_error *err) {
    CC_AUTO(json_t) *preset = github();
    CC_AUTO(cc_buffer) body = {0};
    add_line(&body, "shallow " ID "\n", false);
    add_line(&body, ID " " ID " refs/heads/agent/fix", true);
    add_line(&body, line, false);
    assert_true(cc_buffer_printf(&body, err, "0000"));
    for (size_t len = 0; len < body.len; len++) {
        bool enough = false;
        assert_false(cc_preset_check_body(preset, (cc_bytes){body.data, len}, &enough, err) &&
                     enough);
    }
    bool enough = false;
    return cc_preset_check_body(preset, cc_buffer_bytes(&body), &enough, err) && enough;
}

static void every_pushed_ref_is_checked(void **state) {
    (void)state;
    cc_error err;
    ASSERT_OK(push(ID " " ID " refs/tags/nightly\n", &err));
    ASSERT_FAILS(push(ID " " ID " refs/heads/main", &err), CC_ERR_UNTRUSTED,
                 "lacks refs/heads/main");
    ASSERT_FAILS(push(ID " " ID " refs/tags/agent/x", &err), CC_ERR_UNTRUSTED, "lacks");
    ASSERT_FAILS(push(ID " " ID " refs/heads/agent/../main", &err), CC_ERR_UNTRUSTED, "plain list");
    static const char *const odd[] = {"a..b", "a//b", "a/.b", "a@{1}", "a^b"};
    for (size_t i = 0; i < CC_COUNT(odd); i++) {
        char line[128];
        (void)snprintf(line, sizeof line, ID " " ID " refs/heads/agent/%s", odd[i]);
        ASSERT_FAILS(push(line, &err), CC_ERR_UNTRUSTED, "plain list");
    }
    ASSERT_FAILS(push(ID " " ID " HEAD", &err), CC_ERR_UNTRUSTED, "plain list");
    ASSERT_FAILS(push("push-cert", &err), CC_ERR_UNTRUSTED, "signed pushes");
    ASSERT_FAILS(push("", &err), CC_ERR_UNTRUSTED, "plain list");
}

static void a_preset_is_checked(void **state) {
    (void)state;
    cc_error err;
    json_t *hosts = NULL;
    CC_AUTO(json_t) *presets =
        json_pack("[{s:s}, {s:s}, {s:s, s:[s]}, {s:s, s:[s]}]", "name", "gitlab", "name", "github",
                  "name", "github", "repositories", "*", "name", "npm", "refs", "main");
    for (size_t i = 0; i < json_array_size(presets); i++) {
        assert_false(cc_preset_check(json_array_get(presets, i), &hosts, &err));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(github_is_scoped),
        cmocka_unit_test(the_others_mint_nothing),
        cmocka_unit_test(every_pushed_ref_is_checked),
        cmocka_unit_test(a_preset_is_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
