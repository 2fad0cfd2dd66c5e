#include "host/broker/policy/tool_rules.h"

#include <string.h>

#include "common/text.h"
#include "host/broker/policy/arguments.h"
#include "host/broker/policy/document.h"

#define PER_MINUTE_MAX 60000

static bool is_pattern(const char *text) {
    const char *slash = strchr(text, '/');
    return slash != NULL && slash != text && slash[1] != '\0' &&
           strlen(text) <= CC_TOOL_PATTERN_MAX && strchr(text, ' ') == NULL &&
           cc_text_is_printable(cc_bytes_of_text(text));
}

bool cc_tool_name_is_plain(const char *name) {
    return is_pattern(name) && strchr(name, '*') == NULL;
}

/* Copies the server's part, and returns the tool's. NULL if there is none, or it is too long. */
static const char *split(const char *name, char server[CC_TOOL_PATTERN_MAX + 1]) {
    size_t len = strcspn(name, "/");
    if (name[len] == '\0' || len > CC_TOOL_PATTERN_MAX) {
        return NULL;
    }
    memcpy(server, name, len);
    server[len] = '\0';
    return name + len + 1;
}

bool cc_tool_matches(const char *pattern, const char *name, bool any_case) {
    char servers[CC_TOOL_PATTERN_MAX + 1];
    char server[CC_TOOL_PATTERN_MAX + 1];
    const char *tools = split(pattern, servers);
    const char *tool = split(name, server);
    return tools != NULL && tool != NULL && cc_wildcard_matches(servers, server, any_case) &&
           cc_wildcard_matches(tools, tool, any_case);
}

static bool read_allow_rule(json_t *written, json_t **out, cc_error *err) {
    const char *tool = json_string_value(written);
    json_t *arguments = NULL;
    json_int_t per_minute = 1;
    int approval = 0;
    if (tool == NULL && !cc_json_unpack(written, "the rule", err, "{s:s, s?o, s?I, s?b !}", "tool",
                                        &tool, "arguments", &arguments, "per_minute", &per_minute,
                                        "approval", &approval)) {
        return false;
    }
    CC_AUTO(json_t) *pattern = NULL;
    CC_AUTO(json_t) *constraints = NULL;
    if (!cc_json_pack(&pattern, err, "s+", tool, strchr(tool, '/') == NULL ? "/*" : "")) {
        return false;
    }
    if (!is_pattern(json_string_value(pattern))) {
        return CC_FAIL(
            err, CC_ERR_USAGE,
            "a tool is SERVER/TOOL or SERVER, in at most %d bytes of ASCII with no space",
            CC_TOOL_PATTERN_MAX);
    }
    if (per_minute < 1 || per_minute > PER_MINUTE_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "per_minute is from 1 to %d", PER_MINUTE_MAX);
    }
    return (arguments == NULL || cc_constraints_read(arguments, &constraints, err)) &&
           cc_json_pack(out, err, "{s:O, s:O*, s:O*, s:o*}", "tool", pattern, "arguments",
                        constraints, "per_minute", json_object_get(written, "per_minute"),
                        "approval", approval ? json_true() : NULL);
}

static bool read_deny_rule(json_t *written, json_t **out, cc_error *err) {
    return json_object_get(written, "per_minute") == NULL &&
                   json_object_get(written, "approval") == NULL
               ? read_allow_rule(written, out, err)
               : CC_FAIL(err, CC_ERR_USAGE, "per_minute and approval belong in an allow rule");
}

bool cc_tool_rules_read(json_t *written, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *rules = json_object();
    json_t *list = NULL;
    if (!cc_json_unpack(written, "tools", err, "{s?o, s?o !}", "allow", &list, "deny", &list)) {
        return false;
    }
    if (!cc_list_copy(written, "allow", read_allow_rule, rules, err) ||
        !cc_list_copy(written, "deny", read_deny_rule, rules, err) ||
        !cc_policy_check_size(rules, err)) {
        return CC_FAIL_CONTEXT(err, "tools");
    }
    *out = CC_MOVE(rules);
    return true;
}
