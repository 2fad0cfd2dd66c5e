/* The decisions about tools: what every layer, and the server's own rules, allow. */
#include <string.h>

#include "common/clock.h"
#include "host/broker/policy/arguments.h"
#include "host/broker/policy/document.h"
#include "host/broker/policy/rights.h"
#include "host/broker/policy/tool_rules.h"

static json_t *rules_of(const cc_rights *rights, cc_layer layer, const cc_tool_use *use,
                        const char *which) {
    return json_object_get(layer == CC_LAYER_SERVER
                               ? use->server_rules
                               : json_object_get(rights->layers[layer], "tools"),
                           which);
}

static const char *whose(const cc_rights *rights, cc_layer layer) {
    return layer == CC_LAYER_SERVER
               ? CC_SERVER_RULES
               : cc_layer_owner(rights, layer, "this sandbox's own list (--tool, or `cc.tools`)");
}

static bool is_about(const json_t *rule, const cc_tool_use *use, bool any_case) {
    return cc_tool_matches(cc_json_text(rule, "tool"), use->name, any_case);
}

static bool fail_denied(const cc_rights *rights, cc_layer layer, const cc_tool_use *use,
                        const json_t *rule, cc_error *err) {
    CC_AUTO_FREE char *text = json_dumps(rule, 0);
    return CC_FAIL(err, CC_ERR_UNTRUSTED, "%.255s is denied by %s, in the rule %s", use->name,
                   whose(rights, layer), text == NULL ? "" : text);
}

/* The part of the decision that no argument can change. */
static bool check_name(const cc_rights *rights, cc_layer layer, const cc_tool_use *use,
                       json_t **rule, cc_error *err) {
    const json_t *deny = rules_of(rights, layer, use, "deny");
    const json_t *allow = rules_of(rights, layer, use, "allow");
    for (size_t i = 0; i < json_array_size(deny); i++) {
        *rule = json_array_get(deny, i);
        if (json_object_get(*rule, "arguments") == NULL && is_about(*rule, use, true)) {
            return fail_denied(rights, layer, use, *rule, err);
        }
    }
    *rule = NULL;
    bool named = allow == NULL && layer != CC_LAYER_TENANT;
    for (size_t i = 0; !named && i < json_array_size(allow); i++) {
        named = is_about(json_array_get(allow, i), use, false);
    }
    if (named) {
        return true;
    }
    CC_AUTO(json_t) *lacked = json_pack("{s:s}", "tool", use->name);
    CC_AUTO_FREE char *text = json_dumps(lacked, 0);
    return CC_FAIL(err, CC_ERR_UNTRUSTED, "%.255s is not allowed by %s" CC_RULE_LACKED "%s",
                   use->name, whose(rights, layer), text == NULL ? "" : text);
}

bool cc_rights_check_tool_name(const cc_rights *rights, const cc_tool_use *use, cc_error *err) {
    for (cc_layer layer = 0; layer <= CC_LAYER_SERVER; layer++) {
        json_t *rule = NULL;
        if (!check_name(rights, layer, use, &rule, err)) {
            return false;
        }
    }
    return true;
}

bool cc_rights_offer_tool(const cc_rights *rights, const cc_tool_use *use) {
    cc_error ignored;
    return cc_rights_check_tool_name(rights, use, &ignored);
}

static bool canonicalise(const json_t *rules, const cc_tool_use *use, json_t *arguments,
                         size_t *work, cc_error *err) {
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        if (is_about(rule, use, true) &&
            !cc_constraints_canonicalise(json_object_get(rule, "arguments"), arguments, work,
                                         err)) {
            return false;
        }
    }
    return true;
}

/* Every layer then judges the same arguments, which are those that the server gets. */
bool cc_tool_terms_begin(const cc_rights *rights, const cc_tool_use *use, cc_tool_terms *out,
                         cc_error *err) {
    if (use->arguments != NULL && !json_is_object(use->arguments)) {
        return CC_FAIL(err, CC_ERR_USAGE, "a tool's arguments must be an object");
    }
    out->arguments = use->arguments == NULL ? json_object() : json_deep_copy(use->arguments);
    out->rates = json_array();
    if (out->arguments == NULL || out->rates == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    size_t work = CC_ARGUMENTS_WORK_MAX;
    for (cc_layer layer = 0; layer <= CC_LAYER_SERVER; layer++) {
        if (!canonicalise(rules_of(rights, layer, use, "allow"), use, out->arguments, &work, err) ||
            !canonicalise(rules_of(rights, layer, use, "deny"), use, out->arguments, &work, err)) {
            return false;
        }
    }
    return true;
}

void cc_tool_terms_drop(cc_tool_terms *terms) {
    json_decref(terms->arguments);
    json_decref(terms->rates);
    *terms = (cc_tool_terms){0};
}

static bool judge(const json_t *rule, const cc_tool_use *use, const cc_tool_terms *terms,
                  size_t *work, cc_constraints_verdict *out, cc_error *err) {
    *out = (cc_constraints_verdict){.unmet = ""};
    return !is_about(rule, use, true) || cc_constraints_judge(json_object_get(rule, "arguments"),
                                                              terms->arguments, work, out, err);
}

static bool add_terms(const cc_rights *rights, cc_layer layer, json_t *rule, cc_tool_terms *terms,
                      cc_error *err) {
    bool is_own = layer == CC_LAYER_SANDBOX || (layer == CC_LAYER_TENANT && rights->stand_in);
    terms->approval |= json_object_get(rule, "approval") != NULL;
    return json_object_get(rule, "per_minute") == NULL ||
           json_array_append_new(terms->rates,
                                 json_pack("{s:i, s:b, s:s, s:O}", "layer", layer, "own", is_own,
                                           "whose", whose(rights, layer), "rule", rule)) == 0 ||
           CC_FAIL_MEMORY(err);
}

static bool fail_unmet(const cc_rights *rights, cc_layer layer, const cc_tool_use *use,
                       const json_t *rule, const char *name, cc_error *err) {
    const json_t *constraint = json_object_get(json_object_get(rule, "arguments"), name);
    CC_AUTO_FREE char *text = json_dumps(constraint, 0);
    return CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "%.255s is not allowed by %s with these arguments: \"%s\" must %smeet %s",
                   use->name, whose(rights, layer), name,
                   json_object_get(constraint, "under") == NULL ? "" : "be an absolute path and ",
                   text == NULL ? "" : text);
}

bool cc_layer_check_tool(const cc_rights *rights, cc_layer layer, const cc_tool_use *use,
                         cc_tool_terms *terms, json_t **rule, cc_error *err) {
    const json_t *deny = rules_of(rights, layer, use, "deny");
    const json_t *allow = rules_of(rights, layer, use, "allow");
    size_t work = CC_ARGUMENTS_WORK_MAX;
    cc_constraints_verdict verdict;
    if (!check_name(rights, layer, use, rule, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(deny); i++) {
        if (!judge(json_array_get(deny, i), use, terms, &work, &verdict, err)) {
            return false;
        }
        if (verdict.touched) {
            *rule = json_array_get(deny, i);
            return fail_denied(rights, layer, use, *rule, err);
        }
    }
    const json_t *nearest = NULL;
    const char *unmet = "";
    for (size_t i = 0; i < json_array_size(allow); i++) {
        json_t *candidate = json_array_get(allow, i);
        if (!judge(candidate, use, terms, &work, &verdict, err)) {
            return false;
        }
        /* A wider rule beside it must not be a way around a rule's approval or rate. */
        if ((verdict.unmet == NULL || verdict.touched) &&
            !add_terms(rights, layer, candidate, terms, err)) {
            return false;
        }
        if (*rule == NULL && is_about(candidate, use, false)) {
            *rule = verdict.unmet == NULL ? candidate : NULL;
            nearest = candidate;
            unmet = verdict.unmet;
        }
    }
    return allow == NULL || *rule != NULL || fail_unmet(rights, layer, use, nearest, unmet, err);
}

bool cc_rights_check_tool(const cc_rights *rights, const cc_tool_use *use, cc_tool_terms *out,
                          cc_error *err) {
    CC_AUTO(cc_tool_terms) terms = {0};
    if (!cc_rights_check_tool_name(rights, use, err) ||
        !cc_tool_terms_begin(rights, use, &terms, err)) {
        return false;
    }
    for (cc_layer layer = 0; layer <= CC_LAYER_SERVER; layer++) {
        json_t *rule = NULL;
        if (!cc_layer_check_tool(rights, layer, use, &terms, &rule, err)) {
            return false;
        }
    }
    *out = (cc_tool_terms){CC_MOVE(terms.arguments), terms.approval, CC_MOVE(terms.rates)};
    return true;
}

/* A user's sandboxes share a count, or making another would be a way around it. */
static bool name_count(json_t *rate, const cc_subject *subject, char *out, cc_error *err) {
    CC_AUTO(json_t) *key = NULL;
    return cc_json_pack(&key, err, "[s s? s? O]", subject->tenant, subject->user,
                        json_is_true(json_object_get(rate, "own")) ? subject->sandbox : NULL,
                        rate) &&
           cc_policy_digest("cc-sandbox rate 1", key, out, err);
}

bool cc_tool_terms_spend(const cc_tool_terms *terms, const cc_subject *subject, cc_rates *rates,
                         cc_error *err) {
    for (size_t i = 0; i < json_array_size(terms->rates); i++) {
        json_t *rate = json_array_get(terms->rates, i);
        const json_t *rule = json_object_get(rate, "rule");
        json_int_t per_minute = cc_json_integer(rule, "per_minute");
        char name[CC_RIGHTS_DIGEST_SIZE];
        if (!name_count(rate, subject, name, err)) {
            return false;
        }
        unsigned wait_s = cc_rates_spend(rates, name, (uint64_t)per_minute, cc_monotonic_ns());
        if (wait_s > 0) {
            return CC_FAIL(
                err, CC_ERR_LIMIT, "%s is limited to %lld calls a minute by %s: try again in %u s",
                cc_json_text(rule, "tool"), per_minute, cc_json_text(rate, "whose"), wait_s);
        }
    }
    return true;
}
