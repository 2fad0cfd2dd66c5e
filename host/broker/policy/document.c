#include "host/broker/policy/document.h"

#include <ctype.h>
#include <string.h>

#include "common/json_match.h"
#include "common/text.h"
#include "host/broker/policy/names.h"

#define NAME_MAX_LEN 255
#define METHOD_SIZE 24

/* Each sets *out to a new value. */
typedef bool item_reader(json_t *written, json_t **out, cc_error *err);

static bool read_list(json_t *written, const char *what, item_reader *read, json_t **out,
                      cc_error *err) {
    if (!json_is_array(written) || json_array_size(written) > CC_POLICY_LIST_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s must be an array of at most %d items", what,
                       CC_POLICY_LIST_MAX);
    }
    CC_AUTO(json_t) *list = json_array();
    for (size_t i = 0; i < json_array_size(written); i++) {
        json_t *item = NULL;
        if (!read(json_array_get(written, i), &item, err)) {
            return CC_FAIL_CONTEXT(err, "%s[%zu]", what, i);
        }
        if (json_array_append_new(list, item) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    *out = CC_MOVE(list);
    return true;
}

/* Reads the list `key` of `from`, if it is there, into `to`. */
static bool copy_list(const json_t *from, const char *key, item_reader *read, json_t *to,
                      cc_error *err) {
    json_t *written = json_object_get(from, key);
    json_t *list = NULL;
    return written == NULL || (read_list(written, key, read, &list, err) &&
                               (json_object_set_new(to, key, list) == 0 || CC_FAIL_MEMORY(err)));
}

static bool text_of(const json_t *written, const char **out, cc_error *err) {
    *out = json_string_value(written);
    return *out != NULL || CC_FAIL(err, CC_ERR_USAGE, "it must be a string");
}

static bool read_port(json_t *written, json_t **out, cc_error *err) {
    uint64_t port = (uint64_t)json_integer_value(written);
    if (json_is_string(written) && !cc_json_is(written, "*") &&
        !cc_number_parse(json_string_value(written), "the port", 1, UINT16_MAX, &port, err)) {
        return false;
    }
    if (!json_is_string(written) && (port == 0 || port > UINT16_MAX)) {
        return CC_FAIL(err, CC_ERR_USAGE, "a port is a number from 1 to 65535, or \"*\"");
    }
    *out = port == 0 ? json_string("*") : json_integer((json_int_t)port);
    return true;
}

static bool read_method(json_t *written, json_t **out, cc_error *err) {
    const char *text = NULL;
    char method[METHOD_SIZE] = "";
    if (!text_of(written, &text, err)) {
        return false;
    }
    size_t len = 0;
    for (; len + 1 < sizeof method && (isalpha((unsigned char)text[len]) || text[len] == '-');
         len++) {
        method[len] = (char)toupper((unsigned char)text[len]);
    }
    *out = len > 0 && text[len] == '\0' ? json_string(method) : NULL;
    return *out != NULL || CC_FAIL(err, CC_ERR_USAGE, "\"%.40s\" is not an HTTP method", text);
}

static bool read_path(json_t *written, json_t **out, cc_error *err) {
    const char *text = NULL;
    CC_AUTO(cc_buffer) path = {0};
    if (!text_of(written, &text, err) || !cc_path_normalise(cc_bytes_of_text(text), &path, err)) {
        return false;
    }
    for (const char *star = cc_buffer_text(&path); (star = strchr(star, '*')) != NULL; star++) {
        if (star[-1] != '/' || (star[1] != '/' && star[1] != '\0')) {
            return CC_FAIL(err, CC_ERR_USAGE,
                           "a path covers all below it, and * may only stand for a whole segment");
        }
    }
    return cc_json_pack(out, err, "s", cc_buffer_text(&path));
}

static bool read_range(json_t *written, json_t **out, cc_error *err) {
    const char *text = NULL;
    cc_address_range range;
    return text_of(written, &text, err) &&
           (cc_range_parse(text, &range) ||
            CC_FAIL(err, CC_ERR_USAGE, "\"%.60s\" is not an address or a range", text)) &&
           cc_json_pack(out, err, "s", text);
}

static bool read_name(json_t *written, json_t **out, cc_error *err) {
    const char *text = NULL;
    if (!text_of(written, &text, err)) {
        return false;
    }
    size_t len = strlen(text);
    if (len == 0 || len > NAME_MAX_LEN || strcspn(text, "*") < len - 1) {
        return CC_FAIL(err, CC_ERR_USAGE, "a name has 1 to %d bytes, and a * only at its end",
                       NAME_MAX_LEN);
    }
    return cc_json_pack(out, err, "s", text);
}

/* [SCHEME://]HOST[:PORT][/PATH], or RANGE[:PORT], as an object that is yet to be checked. */
static bool expand_short_rule(const char *text, json_t **out, cc_error *err) {
    cc_address_range range;
    if (cc_range_parse(text, &range)) {
        return cc_json_pack(out, err, "{s:s}", "host", text);
    }
    const char *port = strncasecmp(text, "https://", 8) == 0  ? "443"
                       : strncasecmp(text, "http://", 7) == 0 ? "80"
                                                              : NULL;
    text += port == NULL ? 0 : strcspn(text, "/") + 2;
    size_t host_len = text[0] == '[' ? strcspn(text, "]") : 0;
    host_len += strcspn(text + host_len, ":/");
    CC_AUTO_FREE char *maybe_range = strndup(text, strcspn(text, ":"));
    bool is_range = maybe_range != NULL && cc_range_parse(maybe_range, &range);
    host_len = is_range ? strlen(maybe_range) : host_len;
    const char *rest = text + host_len;
    if (!is_range && rest[0] == '/' && isdigit((unsigned char)rest[1]) &&
        host_len == strspn(text, "0123456789.")) {
        return CC_FAIL(err, CC_ERR_USAGE, "\"%.60s\" is not a range of addresses", text);
    }
    const char *path = strchr(rest, '/');
    CC_AUTO_FREE char *typed = rest[0] == ':' ? strndup(rest + 1, strcspn(rest + 1, "/")) : NULL;
    port = rest[0] == ':' ? typed : port;
    bool whole_site = path == NULL || path[1] == '\0';
    return cc_json_pack(out, err, "{s:s%, s:o*, s:o*}", "host", text, host_len, "ports",
                        port == NULL ? NULL : json_pack("[s]", port), "paths",
                        whole_site ? NULL : json_pack("[s]", path));
}

static bool read_rule(json_t *written, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *object = json_is_string(written) ? NULL : json_incref(written);
    CC_AUTO(json_t) *rule = NULL;
    const char *text = NULL;
    char host[CC_HOST_SIZE];
    json_t *list = NULL;
    if ((object == NULL && !expand_short_rule(json_string_value(written), &object, err)) ||
        !cc_json_unpack(object, "the rule", err, "{s:s, s?o, s?o, s?o, s?o !}", "host", &text,
                        "ports", &list, "methods", &list, "paths", &list, "addresses", &list) ||
        !cc_host_pattern_normalise(text, host, err) ||
        !cc_json_pack(&rule, err, "{s:s}", "host", host) ||
        !copy_list(object, "ports", read_port, rule, err) ||
        !copy_list(object, "methods", read_method, rule, err) ||
        !copy_list(object, "paths", read_path, rule, err) ||
        !copy_list(object, "addresses", read_range, rule, err)) {
        return false;
    }
    const char *key = NULL;
    json_object_foreach (rule, key, list) {
        if (json_is_array(list) && json_array_size(list) == 0) {
            return CC_FAIL(err, CC_ERR_USAGE, "%s is empty: list some, or leave it out", key);
        }
    }
    *out = CC_MOVE(rule);
    return true;
}

static bool read_allow_rule(json_t *written, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *rule = NULL;
    if (!read_rule(written, &rule, err)) {
        return false;
    }
    if (json_object_get(rule, "ports") == NULL &&
        json_object_set_new(rule, "ports", json_pack("[i, i]", 80, 443)) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    *out = CC_MOVE(rule);
    return true;
}

static bool read_deny_rule(json_t *written, json_t **out, cc_error *err) {
    return json_object_get(written, "addresses") == NULL
               ? read_rule(written, out, err)
               : CC_FAIL(err, CC_ERR_USAGE, "to deny addresses, give their range as the host");
}

static bool read_network(json_t *written, json_t *document, cc_error *err) {
    json_t *list = NULL;
    json_t *network = json_object();
    return (json_object_set_new(document, "network", network) == 0 || CC_FAIL_MEMORY(err)) &&
           cc_json_unpack(written, "network", err, "{s?o, s?o !}", "allow", &list, "deny", &list) &&
           ((copy_list(written, "allow", read_allow_rule, network, err) &&
             copy_list(written, "deny", read_deny_rule, network, err)) ||
            CC_FAIL_CONTEXT(err, "network"));
}

bool cc_policy_read(json_t *written, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *document = json_pack("{s:i}", "version", CC_POLICY_VERSION);
    int version = CC_POLICY_VERSION;
    json_t *network = NULL;
    json_t *list = NULL;
    if (!cc_json_unpack(written, "the policy", err, "{s?i, s?o, s?o, s?o !}", "version", &version,
                        "network", &network, "secrets", &list, "images", &list)) {
        return false;
    }
    if (version != CC_POLICY_VERSION) {
        return CC_FAIL(err, CC_ERR_USAGE, "the policy has version %d, and this release knows %d",
                       version, CC_POLICY_VERSION);
    }
    if ((network != NULL && !read_network(network, document, err)) ||
        !copy_list(written, "secrets", read_name, document, err) ||
        !copy_list(written, "images", read_name, document, err)) {
        return false;
    }
    if (json_dumpb(document, NULL, 0, JSON_COMPACT) > CC_POLICY_SIZE_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a policy has at most %zu bytes", CC_POLICY_SIZE_MAX);
    }
    *out = CC_MOVE(document);
    return true;
}

json_t *cc_policy_rules(const json_t *document, const char *which) {
    return json_object_get(json_object_get(document, "network"), which);
}

/* In E2B's lists a name stands for the web's two ports, and an address for all. */
static bool read_e2b_entry(json_t *written, json_t **out, cc_error *err) {
    const char *text = NULL;
    cc_address_range range;
    if (!text_of(written, &text, err)) {
        return false;
    }
    if (!cc_range_parse(text, &range)) {
        return read_rule(written, out, err);
    }
    return cc_json_pack(out, err, "{s:s, s:[s]}", "host",
                        strcmp(text, "0.0.0.0/0") == 0 ? "*" : text, "ports", "*");
}

static bool is_given(const json_t *value) {
    return value != NULL && !json_is_null(value);
}

static bool extend(json_t *rules, json_t *written, const char *what, item_reader *read,
                   cc_error *err) {
    CC_AUTO(json_t) *list = NULL;
    return !is_given(written) || (read_list(written, what, read, &list, err) &&
                                  (json_array_extend(rules, list) == 0 || CC_FAIL_MEMORY(err)));
}

bool cc_policy_of_request(const cc_policy_request *request, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *allow = json_array();
    CC_AUTO(json_t) *deny = json_array();
    if (is_given(json_object_get(request->network, "egressProxy"))) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "network.egressProxy is refused: all traffic leaves through the broker");
    }
    if (is_given(request->allow_internet) && !json_is_boolean(request->allow_internet)) {
        return CC_FAIL(err, CC_ERR_USAGE, "allow_internet_access is true or false");
    }
    if (!extend(allow, json_object_get(request->network, "allowOut"), "network.allowOut",
                read_e2b_entry, err) ||
        !extend(deny, json_object_get(request->network, "denyOut"), "network.denyOut",
                read_e2b_entry, err) ||
        !extend(allow, request->allow, "cc.allow", read_rule, err)) {
        return false;
    }
    /* In E2B, allow beats deny. Here what is not allowed is denied, so one list is enough. */
    bool only_allowed = json_array_size(allow) > 0 || is_given(request->allow) ||
                        json_is_false(request->allow_internet);
    CC_AUTO(json_t) *written = NULL;
    return cc_json_pack(&written, err, "{s:{s:O}}", "network", only_allowed ? "allow" : "deny",
                        only_allowed ? allow : deny) &&
           cc_policy_read(written, out, err);
}
