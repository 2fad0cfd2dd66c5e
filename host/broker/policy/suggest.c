#include "host/broker/policy/suggest.h"

#include <string.h>

#include "common/json_match.h"
#include "host/broker/policy/document.h"
#include "host/broker/policy/names.h"
#include "host/broker/policy/rights.h"
#include "host/broker/policy/tool_rules.h"

#define PATHS_MAX 8 /* A rule that would need more is for all paths. */

/* A plain name has no space, so the agent cannot have put these words there. */
static json_t *lacked_tool_rule(const char *tool, const char *reason) {
    cc_bytes rest = cc_bytes_of_text(reason);
    return cc_bytes_take_prefix(&rest, cc_bytes_of_text(tool)) &&
                   cc_bytes_start_with(rest, cc_bytes_of_text(" is not allowed by ")) &&
                   strstr(reason, CC_SERVER_RULES) == NULL
               ? json_pack("{s:s}", "tool", tool)
               : NULL;
}

/* The denial itself spells the rule out. NULL if it had another cause. */
static json_t *lacked_rule(const json_t *event) {
    const char *text = strstr(cc_json_text(event, "reason"), CC_RULE_LACKED);
    const char *tool = cc_json_text(event, "tool");
    if (text != NULL && cc_tool_name_is_plain(tool)) {
        return lacked_tool_rule(tool, cc_json_text(event, "reason"));
    }
    CC_AUTO(json_t) *rule =
        text == NULL || strncmp(tool, "egress.", 7) != 0
            ? NULL
            : json_loads(text + strlen(CC_RULE_LACKED), JSON_DISABLE_EOF_CHECK, NULL);
    /* Other refusals quote the agent, who could spell out a rule for any host there. */
    char host[CC_HOST_SIZE];
    cc_error ignored;
    if (!cc_host_normalise(cc_json_text(event, "host"), host, &ignored) ||
        !cc_json_is(json_object_get(rule, "host"), host)) {
        return NULL;
    }
    /* The agent chose the path, and a star in it must not become a wildcard or spoil the policy. */
    const char *path = json_string_value(json_array_get(json_object_get(rule, "paths"), 0));
    return path != NULL && strchr(path, '*') != NULL ? NULL : CC_MOVE(rule);
}

/* Each list of `rule` has one item. A missing list of methods or paths stands for all. */
static void merge(json_t *into, const json_t *rule) {
    static const char *const keys[] = {"methods", "paths"};
    for (size_t i = 0; i < CC_COUNT(keys); i++) {
        json_t *list = json_object_get(into, keys[i]);
        json_t *item = json_array_get(json_object_get(rule, keys[i]), 0);
        if (!cc_list_holds(list, item) &&
            (json_array_size(list) == PATHS_MAX || json_array_append(list, item) != 0)) {
            (void)json_object_del(into, keys[i]);
        }
    }
}

static bool same_member(const json_t *a, const json_t *b, const char *key) {
    return json_object_get(a, key) == json_object_get(b, key) ||
           json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool add_rule(json_t *rules, json_t *rule, cc_error *err) {
    for (size_t i = 0; i < json_array_size(rules); i++) {
        json_t *known = json_array_get(rules, i);
        if (same_member(known, rule, "tool") && same_member(known, rule, "host") &&
            same_member(known, rule, "ports") && same_member(known, rule, "addresses")) {
            merge(known, rule);
            return true;
        }
    }
    return json_array_size(rules) == CC_POLICY_LIST_MAX || json_array_append(rules, rule) == 0 ||
           CC_FAIL_MEMORY(err);
}

bool cc_policy_suggest(cc_database *database, cc_audit_filter whose, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *events = NULL;
    CC_AUTO(json_t) *allow = json_array();
    CC_AUTO(json_t) *tools = json_array();
    CC_AUTO(json_t) *withheld = json_array();
    whose.denied = true;
    whose.limit = CC_AUDIT_PAGE_MAX;
    if (!cc_audit_search(database, &whose, &(cc_audit_cursor){.time_ms = INT64_MAX}, &events,
                         err)) {
        return false;
    }
    int denials = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        CC_AUTO(json_t) *rule = lacked_rule(event);
        if (rule != NULL && whose.sandbox == NULL) {
            whose.sandbox = cc_json_text(event, "sandbox");
        }
        if (rule != NULL && cc_json_is(json_object_get(event, "sandbox"), whose.sandbox)) {
            denials++;
            json_t *rules = json_object_get(rule, "tool") != NULL ? tools
                            : cc_rule_names_addresses(rule)       ? withheld
                                                                  : allow;
            if (!add_rule(rules, rule, err)) {
                return false;
            }
        }
    }
    if (denials == 0) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND,
                       "the audit log shows no such sandbox that lacked a rule");
    }
    return cc_json_pack(out, err, "{s:s, s:i, s:{s:i, s:{s:O}, s:o*}, s:O}", "sandbox",
                        whose.sandbox, "denials", denials, "policy", "version", CC_POLICY_VERSION,
                        "network", "allow", allow, "tools",
                        json_array_size(tools) == 0 ? NULL : json_pack("{s:O}", "allow", tools),
                        "withheld", withheld);
}
