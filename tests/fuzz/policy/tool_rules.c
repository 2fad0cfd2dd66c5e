/* [RULES, ARGUMENTS]. Accepted rules read back the same, and the canonical arguments of an allowed
 * call are allowed too, and stay as they are. */
#include "host/broker/policy/rights.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    CC_AUTO(json_t) *pair = NULL;
    CC_AUTO(json_t) *rules = NULL;
    CC_AUTO(json_t) *again = NULL;
    if (!cc_json_parse((cc_bytes){data, size}, "the pair", &pair, &err) ||
        json_array_size(pair) != 2 || !cc_tool_rules_read(json_array_get(pair, 0), &rules, &err)) {
        return 0;
    }
    if (!cc_tool_rules_read(rules, &again, &err) || !json_equal(rules, again)) {
        abort();
    }
    CC_AUTO(json_t) *layer = json_pack("{s:O}", "tools", rules);
    CC_AUTO(cc_tool_terms) first = {0};
    CC_AUTO(cc_tool_terms) second = {0};
    cc_rights rights = {.layers = {layer}};
    cc_tool_use use = {"fs/write", NULL, json_array_get(pair, 1)};
    if (!cc_rights_check_tool(&rights, &use, &first, &err)) {
        return 0;
    }
    use.arguments = first.arguments;
    if (!cc_rights_offer_tool(&rights, &use) ||
        !cc_rights_check_tool(&rights, &use, &second, &err) ||
        !json_equal(first.arguments, second.arguments)) {
        abort();
    }
    return 0;
}
