/* Each preset lists what is allowed, so that a route which a service adds later stays closed. */
#include "host/broker/policy/preset.h"

#include <string.h>

#include "host/broker/policy/github.h"
#include "host/broker/policy/names.h"

typedef bool request_check(const json_t *preset, const char *method, const char *path,
                           bool *check_body, cc_error *err);

static bool is_under_any(const char *const *prefixes, const char *path) {
    for (; *prefixes != NULL; prefixes++) {
        if (cc_path_is_under(*prefixes, path)) {
            return true;
        }
    }
    return false;
}

static bool refuse(const json_t *preset, const char *method, const char *path, const char *allowed,
                   cc_error *err) {
    return CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "the secret's %s preset denies %.20s %.200s: it allows %s",
                   cc_json_text(preset, "name"), method, path, allowed);
}

/* Not /v1/organizations (the Admin API), nor the OAuth routes, one of which makes API keys. */
static bool check_anthropic(const json_t *preset, const char *method, const char *path,
                            bool *check_body, cc_error *err) {
    static const char *const allowed[] = {"/v1/messages", "/v1/complete", "/v1/models",
                                          "/v1/files",    "/v1/skills",   NULL};
    *check_body = false;
    return is_under_any(allowed, path) ||
           refuse(preset, method, path, "messages, models, files and skills", err);
}

/* Not /v1/organization, /v1/chatkit or what is below /v1/realtime, which all make keys. */
static bool check_openai(const json_t *preset, const char *method, const char *path,
                         bool *check_body, cc_error *err) {
    static const char *const allowed[] = {"/v1/chat/completions",
                                          "/v1/completions",
                                          "/v1/responses",
                                          "/v1/conversations",
                                          "/v1/embeddings",
                                          "/v1/models",
                                          "/v1/moderations",
                                          "/v1/images",
                                          "/v1/audio",
                                          "/v1/files",
                                          "/v1/uploads",
                                          "/v1/batches",
                                          "/v1/assistants",
                                          "/v1/threads",
                                          "/v1/vector_stores",
                                          NULL};
    *check_body = false;
    return is_under_any(allowed, path) || strcmp(path, "/v1/realtime") == 0 ||
           refuse(preset, method, path, "inference, models, files and batches", err);
}

/* The registry's own routes, those for tokens and logins among them, are all below /-/. */
static bool check_npm(const json_t *preset, const char *method, const char *path, bool *check_body,
                      cc_error *err) {
    static const char *const readable[] = {"/-/ping",
                                           "/-/whoami",
                                           "/-/v1/search",
                                           "/-/npm/v1/keys",
                                           "/-/package",
                                           "/-/npm/v1/attestations",
                                           NULL};
    *check_body = false;
    bool is_package = !cc_path_may_be_under("/-", path) && !cc_path_may_be_under("/_users", path) &&
                      !cc_path_may_be_under("/_session", path);
    bool reads = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    bool audits = strcmp(method, "POST") == 0 && cc_path_is_under("/-/npm/v1/security", path);
    bool publishes = strcmp(method, "PUT") == 0 && is_package && strchr(path + 1, '/') == NULL &&
                     !cc_path_may_be_under("/*/-rev", path) &&
                     !cc_path_may_be_under("/*/*/-rev", path) &&
                     json_is_true(json_object_get(preset, "publish"));
    return (reads && (is_package || is_under_any(readable, path))) || audits || publishes ||
           refuse(preset, method, path,
                  "installing and audits, and publishing if the owner said so", err);
}

static const struct {
    const char *name;
    const char *hosts[2];
    request_check *check;
} presets[] = {
    {"github", {"github.com", "api.github.com"}, cc_github_check_request},
    {"npm", {"registry.npmjs.org"}, check_npm},
    {"anthropic", {"api.anthropic.com"}, check_anthropic},
    {"openai", {"api.openai.com"}, check_openai},
};

static bool find(const json_t *preset, size_t *index, cc_error *err) {
    for (*index = 0; *index < CC_COUNT(presets); ++*index) {
        if (strcmp(presets[*index].name, cc_json_text(preset, "name")) == 0) {
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "a preset's name is github, npm, anthropic or openai");
}

static bool check_parameters(json_t *preset, request_check *check, cc_error *err) {
    const char *name = NULL;
    int publish = 0;
    if (check == cc_github_check_request) {
        return cc_github_check_preset(preset, err);
    }
    return check == check_npm ? cc_json_unpack(preset, "the preset", err, "{s:s, s?b !}", "name",
                                               &name, "publish", &publish)
                              : cc_json_unpack(preset, "the preset", err, "{s:s !}", "name", &name);
}

bool cc_preset_check(json_t *preset, json_t **hosts, cc_error *err) {
    size_t i = 0;
    return find(preset, &i, err) && check_parameters(preset, presets[i].check, err) &&
           cc_json_pack(hosts, err, "[s s*]", presets[i].hosts[0], presets[i].hosts[1]);
}

bool cc_preset_check_request(const json_t *preset, const char *method, const char *path,
                             bool *check_body, cc_error *err) {
    size_t i = 0;
    return find(preset, &i, err) && presets[i].check(preset, method, path, check_body, err);
}

bool cc_preset_check_body(const json_t *preset, cc_bytes start, bool *enough, cc_error *err) {
    return cc_github_check_push(preset, start, enough, err);
}
