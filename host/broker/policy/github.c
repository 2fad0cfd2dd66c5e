#include "host/broker/policy/github.h"

#include <stdio.h>
#include <string.h>

#include "host/broker/policy/git_push.h"
#include "host/broker/policy/names.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define ITEMS_MAX 100
#define REF_MAX 255
#define GIT_SUFFIX ".git"

/* The only writes through the API. The others can move a ref (contents, git/refs, merges, releases,
 * a pull request's merge), approve one, or make a credential (keys, hooks, runners' tokens).
 * A # stands for a number. */
static const char *const writes[][2] = {
    {"POST", "/issues"},
    {"PATCH", "/issues/#"},
    {"POST", "/issues/#/comments"},
    {"PATCH", "/issues/comments/#"},
    {"POST", "/pulls"},
    {"PATCH", "/pulls/#"},
    {"POST", "/pulls/#/comments"},
    {"POST", "/pulls/#/comments/#/replies"},
    {"POST", "/pulls/#/requested_reviewers"},
};

/* The length of OWNER/NAME at the start of `text`, or 0. */
static size_t repository_length(const char *text) {
    size_t owner = strspn(text, NAME_CHARACTERS);
    size_t name = owner > 0 && text[owner] == '/' ? strspn(text + owner + 1, NAME_CHARACTERS) : 0;
    return name == 0 ? 0 : owner + 1 + name;
}

static bool is_repository_pattern(const char *text) {
    size_t owner = strspn(text, NAME_CHARACTERS);
    return owner > 0 &&
           (strcmp(text + owner, "/*") == 0 || repository_length(text) == strlen(text));
}

static bool is_ref_pattern(const char *text) {
    size_t len = strlen(text);
    return len > 0 && len <= REF_MAX && strcspn(text, "*") >= len - 1;
}

static bool all_are(const json_t *list, bool (*is_valid)(const char *)) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        if (text == NULL || !is_valid(text)) {
            return false;
        }
    }
    return json_is_array(list) && json_array_size(list) <= ITEMS_MAX;
}

bool cc_github_check_preset(json_t *preset, cc_error *err) {
    const char *name = NULL;
    json_t *repositories = NULL;
    json_t *refs = NULL;
    if (!cc_json_unpack(preset, "the preset", err, "{s:s, s?o, s?o !}", "name", &name,
                        "repositories", &repositories, "refs", &refs)) {
        return false;
    }
    if (json_array_size(repositories) == 0 || !all_are(repositories, is_repository_pattern)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "the github preset needs 1 to %d repositories, each OWNER/NAME or OWNER/*",
                       ITEMS_MAX);
    }
    return refs == NULL || all_are(refs, is_ref_pattern) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "the preset's refs are at most %d branches or full refs, which may end in *",
                   ITEMS_MAX);
}

/* GitHub's names ignore case. */
static bool check_scope(const json_t *preset, const char *repository, size_t len, cc_error *err) {
    const json_t *list = json_object_get(preset, "repositories");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *pattern = json_string_value(json_array_get(list, i));
        size_t fixed = strcspn(pattern, "*");
        if (strncasecmp(pattern, repository, fixed) == 0 &&
            (pattern[fixed] == '*' || fixed == len)) {
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_UNTRUSTED, "the secret's github preset lacks the repository %.*s",
                   (int)len, repository);
}

static bool fits(const char *pattern, const char *path) {
    for (; *pattern != '\0'; pattern++) {
        size_t len = *pattern == '#' ? strspn(path, "0123456789") : *pattern == *path;
        if (len == 0) {
            return false;
        }
        path += len;
    }
    return *path == '\0';
}

/* `rest` is the path below the repository. */
static bool is_api_call_allowed(const char *method, const char *rest) {
    if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0) {
        /* A webhook's address and deliveries hold other services' credentials. */
        return !cc_path_may_be_under("/hooks", rest);
    }
    for (size_t i = 0; i < CC_COUNT(writes); i++) {
        if (strcmp(writes[i][0], method) == 0 && fits(writes[i][1], rest)) {
            return true;
        }
    }
    return false;
}

static bool is_git_call(const char *method, const char *rest, bool *pushes) {
    bool posts = strcmp(method, "POST") == 0;
    *pushes = posts && strcmp(rest, "/git-receive-pack") == 0;
    return *pushes || (posts && strcmp(rest, "/git-upload-pack") == 0) ||
           (strcmp(method, "GET") == 0 && strcmp(rest, "/info/refs") == 0);
}

bool cc_github_check_request(const json_t *preset, const char *method, const char *path,
                             bool *check_body, cc_error *err) {
    *check_body = false;
    /* GitHub Enterprise Server has its API below this. */
    const char *api = path + (strncmp(path, "/api/v3/", 8) == 0 ? 7 : 0);
    if (strcmp(method, "GET") == 0 &&
        (strcmp(api, "/user") == 0 || strcmp(api, "/rate_limit") == 0)) {
        return true;
    }
    const char *repository = strncmp(api, "/repos/", 7) == 0 ? api + 7 : path + 1;
    size_t len = repository_length(repository);
    const char *rest = repository + len;
    bool is_git = repository == path + 1;
    if (len == 0 || (*rest != '\0' && *rest != '/') ||
        !(is_git ? is_git_call(method, rest, check_body) : is_api_call_allowed(method, rest))) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the secret's github preset denies %.20s %.200s: it allows git, reading "
                       "/repos/OWNER/NAME, and opening or discussing issues and pull requests",
                       method, path);
    }
    size_t suffix = strlen(GIT_SUFFIX);
    len -= is_git && len > suffix && strncmp(rest - suffix, GIT_SUFFIX, suffix) == 0 ? suffix : 0;
    return check_scope(preset, repository, len, err);
}

static bool may_push(const json_t *preset, const char *ref) {
    const json_t *list = json_object_get(preset, "refs");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        char pattern[sizeof "refs/heads/" + REF_MAX];
        (void)snprintf(pattern, sizeof pattern, "%s%s",
                       strncmp(text, "refs/", 5) == 0 ? "" : "refs/heads/", text);
        size_t fixed = strcspn(pattern, "*");
        if (strncmp(pattern, ref, pattern[fixed] == '*' ? fixed : fixed + 1) == 0) {
            return true;
        }
    }
    return false;
}

bool cc_github_check_push(const json_t *preset, cc_bytes start, bool *enough, cc_error *err) {
    CC_AUTO(json_t) *refs = NULL;
    if (!cc_git_push_refs(start, &refs, err)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "%s", err->message);
    }
    for (size_t i = 0; i < json_array_size(refs); i++) {
        const char *ref = json_string_value(json_array_get(refs, i));
        if (!may_push(preset, ref)) {
            return CC_FAIL(
                err, CC_ERR_UNTRUSTED,
                "the secret's github preset lacks %.255s among the refs that may be pushed", ref);
        }
    }
    *enough = refs != NULL;
    return true;
}
