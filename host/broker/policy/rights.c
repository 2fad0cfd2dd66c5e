#include "host/broker/policy/rights.h"

#include <stdio.h>
#include <string.h>

#include "common/json_match.h"
#include "host/broker/policy/document.h"
#include "host/broker/policy/names.h"
#include "host/broker/policy/tool_rules.h"

#define DESCRIPTION_SIZE 400
#define SPELT_PATH_MAX 200 /* A longer one would push the rule out of the message. */

typedef enum {
    NO_MATCH,
    DEPENDS, /* On the method or path, which are not known yet. */
    MATCH,
} match;

const char *cc_layer_name(cc_layer layer) {
    static const char *const names[] = {"tenant", "user", "image", "sandbox", "server"};
    return names[layer];
}

void cc_rights_free(cc_rights *rights) {
    for (size_t i = 0; rights != NULL && i < CC_LAYER_COUNT; i++) {
        json_decref(rights->layers[i]);
    }
    free(rights);
}

bool cc_rights_digest(const cc_rights *rights, char out[CC_RIGHTS_DIGEST_SIZE], cc_error *err) {
    json_t *const *layers = rights->layers;
    CC_AUTO(json_t) *all = NULL;
    return cc_json_pack(&all, err, "{s:O*, s:O*, s:O*, s:O*}",
                        rights->stand_in ? "stand-in" : "tenant", layers[CC_LAYER_TENANT], "user",
                        layers[CC_LAYER_USER], "image", layers[CC_LAYER_IMAGE], "sandbox",
                        layers[CC_LAYER_SANDBOX]) &&
           cc_policy_digest("cc-sandbox rights 1", all, out, err);
}

/* `closed` says what a missing allow list means. Where it means no limit, it must stay missing. */
static bool widen_layer(json_t *document, const json_t *grant, bool closed, cc_error *err) {
    static const char *const parts[] = {"network", "tools"};
    for (size_t i = 0; i < CC_COUNT(parts); i++) {
        json_t *more = json_object_get(json_object_get(grant, parts[i]), "allow");
        json_t *allow = json_object_get(json_object_get(document, parts[i]), "allow");
        if (more == NULL || (allow == NULL && !closed)) {
            continue;
        }
        CC_AUTO(json_t) *list = json_pack("{s:{s:o}}", parts[i], "allow", json_copy(more));
        if (allow != NULL ? json_array_extend(allow, more) != 0
                          : json_object_update_recursive(document, list) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return true;
}

bool cc_rights_widen(cc_rights *rights, cc_layer layer, const json_t *grant, bool by_operator,
                     cc_error *err) {
    return widen_layer(rights->layers[layer], grant, false, err) &&
           (layer != CC_LAYER_SANDBOX || !by_operator || !rights->stand_in ||
            widen_layer(rights->layers[CC_LAYER_TENANT], grant, true, err));
}

const char *cc_layer_owner(const cc_rights *rights, cc_layer layer, const char *own) {
    const char *const names[CC_LAYER_COUNT] = {"the tenant's policy", "the user's policy",
                                               "the image's policy", own};
    return layer == CC_LAYER_TENANT && rights->stand_in ? own : names[layer];
}

static const char *whose(const cc_rights *rights, cc_layer layer) {
    return cc_layer_owner(rights, layer, "this sandbox's own list (--allow, or `network`)");
}

/* A missing list holds everything. */
static bool listed(const json_t *list, bool (*matches)(const char *, const char *),
                   const char *text) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (matches(json_string_value(json_array_get(list, i)), text)) {
            return true;
        }
    }
    return list == NULL;
}

static bool same_method(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* Servers answer HEAD with their GET code, and some ignore the case. */
static bool may_be_method(const char *denied, const char *method) {
    return strcasecmp(denied, method) == 0 ||
           (strcmp(denied, "GET") == 0 && strcasecmp(method, "HEAD") == 0);
}

static bool has_port(const json_t *rule, unsigned port) {
    const json_t *ports = json_object_get(rule, "ports");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *entry = json_array_get(ports, i);
        if (cc_json_is(entry, "*") || json_integer_value(entry) == port) {
            return true;
        }
    }
    return ports == NULL;
}

/* All but the host. */
static match match_rest(const json_t *rule, bool denies, const cc_destination *to) {
    const json_t *methods = json_object_get(rule, "methods");
    const json_t *paths = json_object_get(rule, "paths");
    if (!has_port(rule, to->port)) {
        return NO_MATCH;
    }
    if (to->method == NULL) {
        return methods == NULL && paths == NULL ? MATCH : DEPENDS;
    }
    return listed(methods, denies ? may_be_method : same_method, to->method) &&
                   listed(paths, denies ? cc_path_may_be_under : cc_path_is_under, to->path)
               ? MATCH
               : NO_MATCH;
}

static bool allows_host(const json_t *rule, const cc_destination *to) {
    return cc_host_matches(cc_json_text(rule, "host"), to->host);
}

static bool denies_host(const json_t *rule, const cc_destination *to) {
    cc_address_range range;
    return allows_host(rule, to) ||
           (to->address != NULL && cc_range_parse(cc_json_text(rule, "host"), &range) &&
            cc_range_contains(&range, to->address));
}

static bool text_names(const char *text, const cc_address *address) {
    cc_address_range range;
    return cc_range_parse(text, &range) &&
           (address == NULL ? cc_range_names_any(&range) : cc_range_names(&range, address));
}

static bool addresses_name(const json_t *rule, const cc_address *address) {
    const json_t *list = json_object_get(rule, "addresses");
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (text_names(json_string_value(json_array_get(list, i)), address)) {
            return true;
        }
    }
    return false;
}

static bool names_address(const json_t *rule, const cc_destination *to) {
    return text_names(cc_json_text(rule, "host"), to->address) ||
           (allows_host(rule, to) && addresses_name(rule, to->address));
}

bool cc_rule_names_addresses(const json_t *rule) {
    return text_names(cc_json_text(rule, "host"), NULL) || addresses_name(rule, NULL);
}

static match best_match(const json_t *rules,
                        bool (*applies)(const json_t *, const cc_destination *),
                        const cc_destination *to, json_t **rule) {
    match best = NO_MATCH;
    for (size_t i = 0; best != MATCH && i < json_array_size(rules); i++) {
        json_t *candidate = json_array_get(rules, i);
        match found =
            applies(candidate, to) ? match_rest(candidate, applies == denies_host, to) : NO_MATCH;
        if (found > best) {
            best = found;
            *rule = candidate;
        }
    }
    return best;
}

/* Such a rule is read as widely as one that denies, so a wider rule beside it is no way around. */
static bool asks_approval(const json_t *rules, const cc_destination *to) {
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        if (json_object_get(rule, "approval") != NULL && denies_host(rule, to) &&
            match_rest(rule, true, to) != NO_MATCH) {
            return true;
        }
    }
    return false;
}

bool cc_rights_need_approval(const cc_rights *rights, const cc_destination *request) {
    for (cc_layer layer = 0; layer < CC_LAYER_COUNT; layer++) {
        if (asks_approval(cc_policy_rules(rights->layers[layer], "allow"), request)) {
            return true;
        }
    }
    return false;
}

/* The narrowest rule that allows it. */
static json_t *rule_for(const cc_destination *to) {
    char address[INET6_ADDRSTRLEN];
    bool needs_address = to->address != NULL && cc_address_kind(to->address, NULL) != NULL &&
                         strcmp(cc_address_format(to->address, address), to->host) != 0;
    return json_pack(
        "{s:s, s:[i], s:o*, s:o*, s:o*}", "host", to->host, "ports", (int)to->port, "methods",
        to->method == NULL ? NULL : json_pack("[s]", to->method), "paths",
        to->method == NULL || strlen(to->path) > SPELT_PATH_MAX ? NULL : json_pack("[s]", to->path),
        "addresses", needs_address ? json_pack("[s]", address) : NULL);
}

static char *describe(const cc_destination *to, char out[DESCRIPTION_SIZE]) {
    bool request = to->method != NULL;
    bool ipv6 = strchr(to->host, ':') != NULL;
    (void)snprintf(out, DESCRIPTION_SIZE, "%.20s%s%s%.253s%s:%u%.100s", request ? to->method : "",
                   request ? " " : "", ipv6 ? "[" : "", to->host, ipv6 ? "]" : "", to->port,
                   request ? to->path : "");
    return out;
}

static bool fail_missing(const cc_rights *rights, cc_layer layer, const cc_destination *to,
                         const char *kind, cc_error *err) {
    char what[DESCRIPTION_SIZE];
    char address[INET6_ADDRSTRLEN];
    CC_AUTO(json_t) *rule = rule_for(to);
    CC_AUTO_FREE char *text = json_dumps(rule, 0);
    if (kind != NULL) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "%s is at the %s address %s, which %s does not name" CC_RULE_LACKED "%s",
                       describe(to, what), kind, cc_address_format(to->address, address),
                       whose(rights, layer), text == NULL ? "" : text);
    }
    return CC_FAIL(err, CC_ERR_UNTRUSTED, "%s is not allowed by %s" CC_RULE_LACKED "%s",
                   describe(to, what), whose(rights, layer), text == NULL ? "" : text);
}

bool cc_layer_check_network(const cc_rights *rights, cc_layer layer,
                            const cc_destination *destination, bool *inspect, json_t **rule,
                            cc_error *err) {
    cc_destination to = *destination;
    cc_address literal;
    if (to.address == NULL && cc_address_parse(to.host, &literal)) {
        to.address = &literal;
    }
    *rule = NULL;
    const json_t *document = rights->layers[layer];
    match denied = best_match(cc_policy_rules(document, "deny"), denies_host, &to, rule);
    if (denied == MATCH) {
        char what[DESCRIPTION_SIZE];
        CC_AUTO_FREE char *text = json_dumps(*rule, 0);
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "%s is denied by %s, in the rule %s",
                       describe(&to, what), whose(rights, layer), text == NULL ? "" : text);
    }
    *rule = NULL;
    const json_t *allow = cc_policy_rules(document, "allow");
    bool is_tenant = layer == CC_LAYER_TENANT;
    match allowed = allow == NULL && !is_tenant ? MATCH : best_match(allow, allows_host, &to, rule);
    if (allowed == NO_MATCH) {
        return fail_missing(rights, layer, &to, NULL, err);
    }
    const char *kind = is_tenant && to.address != NULL ? cc_address_kind(to.address, NULL) : NULL;
    match named = kind == NULL ? MATCH : best_match(allow, names_address, &to, rule);
    if (named == NO_MATCH) {
        *rule = NULL;
        return fail_missing(rights, layer, &to, kind, err);
    }
    *inspect |= denied == DEPENDS || allowed == DEPENDS || named == DEPENDS ||
                (to.method == NULL && asks_approval(allow, &to));
    return true;
}

bool cc_rights_check_network(const cc_rights *rights, const cc_destination *destination,
                             bool *inspect, cc_error *err) {
    bool depends = false;
    for (cc_layer layer = 0; layer < CC_LAYER_COUNT; layer++) {
        json_t *rule = NULL;
        if (!cc_layer_check_network(rights, layer, destination, &depends, &rule, err)) {
            return false;
        }
    }
    if (inspect != NULL) {
        *inspect = depends;
    }
    return true;
}

static bool check_host_reachable(const cc_rights *rights, const json_t *rule, cc_error *err) {
    cc_destination to = {.host = cc_json_text(rule, "host")};
    const json_t *ports = json_object_get(rule, "ports");
    bool some = strpbrk(to.host, "*/") != NULL;
    for (size_t i = 0; !some && i < json_array_size(ports); i++) {
        to.port = (unsigned)json_integer_value(json_array_get(ports, i));
        some = to.port == 0 || cc_rights_check_network(rights, &to, NULL, err);
    }
    return some;
}

bool cc_rights_check_reachable(const cc_rights *rights, const json_t *document, cc_error *err) {
    const json_t *hosts = cc_policy_rules(document, "allow");
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        if (!check_host_reachable(rights, json_array_get(hosts, i), err)) {
            return false;
        }
    }
    const json_t *tools = json_object_get(json_object_get(document, "tools"), "allow");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        cc_tool_use use = {.name = cc_json_text(json_array_get(tools, i), "tool")};
        if (cc_tool_name_is_plain(use.name) && !cc_rights_check_tool_name(rights, &use, err)) {
            return false;
        }
    }
    return true;
}

/* E2B's SDKs change the case of a secret's name. */
static bool is_named(const char *pattern, const char *name) {
    size_t fixed = strcspn(pattern, "*");
    return strncasecmp(pattern, name, pattern[fixed] == '*' ? fixed : fixed + 1) == 0;
}

/* Any member can import an image under another case of a listed name. */
static bool is_named_exactly(const char *pattern, const char *name) {
    size_t fixed = strcspn(pattern, "*");
    return strncmp(pattern, name, pattern[fixed] == '*' ? fixed : fixed + 1) == 0;
}

static bool check_name(const cc_rights *rights, const char *list,
                       bool (*matches)(const char *, const char *), const char *name,
                       cc_error *err) {
    for (cc_layer layer = 0; layer < CC_LAYER_COUNT; layer++) {
        if (!listed(json_object_get(rights->layers[layer], list), matches, name)) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED, "%s lacks \"%.255s\" in its list of %s",
                           whose(rights, layer), name, list);
        }
    }
    return true;
}

bool cc_rights_check_secret(const cc_rights *rights, const char *name, cc_error *err) {
    return check_name(rights, "secrets", is_named, name, err);
}

bool cc_rights_check_image(const cc_rights *rights, const char *name, cc_error *err) {
    return check_name(rights, "images", is_named_exactly, name, err);
}
