#include "host/image/registry/credentials.h"

#include <string.h>

#include "common/base64.h"
#include "common/json.h"
#include "host/image/registry/reference.h"
#include "host/image/tool.h"

#define CONFIG_MAX ((size_t)1 << 20)
#define HUB_KEY "https://index.docker.io/v1/"

void cc_registry_login_drop(cc_registry_login *login) {
    cc_buffer_drop(&login->pair);
    cc_buffer_drop(&login->identity_token);
}

/* A key is a host, or a URL on it. */
static const json_t *entry_for(json_t *table, const char *host) {
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (table, key, value) {
        const char *scheme_end = strstr(key, "://");
        const char *start = scheme_end != NULL ? scheme_end + 3 : key;
        char name[sizeof((cc_reference){0}).host + 1];
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "/"), start);
        if (strcasecmp(cc_reference_canonical_host(name), host) == 0) {
            return value;
        }
    }
    return NULL;
}

static bool use_pair(const char *user, const char *secret, cc_registry_login *login,
                     cc_error *err) {
    return secret[0] == '\0' || (strcmp(user, "<token>") == 0
                                     ? cc_buffer_printf(&login->identity_token, err, "%s", secret)
                                     : cc_buffer_printf(&login->pair, err, "%s:%s", user, secret));
}

/* A helper that is missing, or knows nothing, leaves public images within reach. */
static bool ask_helper(const char *name, const char *host, cc_registry_login *login,
                       cc_error *err) {
    cc_path file;
    cc_path program;
    if (strchr(name, '/') != NULL || !cc_path_format(&file, err, "docker-credential-%s", name) ||
        !cc_tool_find(file.text, "it", &program, err)) {
        return true;
    }
    CC_AUTO(cc_buffer) output = {0};
    bool succeeded = false;
    const char *key = strcmp(host, CC_DOCKER_HUB) == 0 ? HUB_KEY : host;
    if (!cc_tool_run((char *const[]){program.text, "get", NULL}, environ, cc_bytes_of_text(key),
                     &output, &succeeded, err)) {
        return false;
    }
    const char *start = strchr(cc_buffer_text(&output), '{'); /* Warnings may come first. */
    CC_AUTO(json_t) *answer = NULL;
    return !succeeded || start == NULL ||
           (cc_json_parse(cc_bytes_of_text(start), file.text, &answer, err) &&
            use_pair(cc_json_text(answer, "Username"), cc_json_text(answer, "Secret"), login, err));
}

static bool read_entry(const json_t *entry, cc_registry_login *login, cc_error *err) {
    const char *encoded = cc_json_text(entry, "auth");
    return use_pair("<token>", cc_json_text(entry, "identitytoken"), login, err) &&
           (encoded[0] != '\0'
                ? cc_base64_decode(cc_bytes_of_text(encoded), "auth", &login->pair, err)
                : use_pair(cc_json_text(entry, "username"), cc_json_text(entry, "password"), login,
                           err));
}

bool cc_registry_login_find(const char *host, cc_registry_login *login, cc_error *err) {
    const char *folder = getenv("DOCKER_CONFIG");
    bool is_named = folder != NULL && folder[0] != '\0';
    folder = is_named ? folder : getenv("HOME");
    if (folder == NULL) {
        return true;
    }
    cc_path path;
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(json_t) *config = NULL;
    if (!cc_path_format(&path, err, "%s%s/config.json", folder, is_named ? "" : "/.docker") ||
        !cc_file_read(path.text, CONFIG_MAX, &text, err) ||
        (text.len > 0 && !cc_json_parse(cc_buffer_bytes(&text), path.text, &config, err))) {
        return err->code == CC_ERR_NOT_FOUND;
    }
    const char *helper = json_string_value(entry_for(json_object_get(config, "credHelpers"), host));
    helper = helper != NULL ? helper : cc_json_text(config, "credsStore");
    if (helper[0] != '\0' && !ask_helper(helper, host, login, err)) {
        return false;
    }
    return login->pair.len > 0 || login->identity_token.len > 0 ||
           read_entry(entry_for(json_object_get(config, "auths"), host), login, err) ||
           CC_FAIL_CONTEXT(err, "%s", path.text);
}
