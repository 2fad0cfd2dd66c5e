/* A policy or a creator's request that is accepted reads back the same, and can be decided on. */
#include "host/broker/policy/document.h"
#include "host/broker/policy/rights.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    CC_AUTO(json_t) *written = NULL;
    CC_AUTO(json_t) *stored = NULL;
    CC_AUTO(json_t) *again = NULL;
    if (!cc_json_parse((cc_bytes){data, size}, "the policy", &written, &err) ||
        (!cc_policy_read(written, &stored, &err) &&
         !cc_policy_of_request(&(cc_policy_request){.network = written}, &stored, &err))) {
        return 0;
    }
    if (!cc_policy_read(stored, &again, &err) || !json_equal(stored, again)) {
        abort();
    }
    cc_address address;
    cc_rights rights = {.layers = {stored}};
    cc_destination to = {"a.test", 443, &address, "GET", "/v1/a%2fb"};
    if (cc_address_parse("10.0.0.1", &address) &&
        cc_rights_check_network(&rights, &to, NULL, &err) &&
        !cc_rights_check_network(&rights, &(cc_destination){.host = "a.test", .port = 443}, NULL,
                                 &err)) {
        abort();
    }
    return 0;
}
