/* [SCHEMA, VALUE]. Whatever compiles can be checked, and a refusal always has a message. */
#include "host/broker/tools/schema.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err = {0};
    CC_AUTO(json_t) *pair = NULL;
    CC_AUTO(cc_schema) *schema = NULL;
    if (!cc_json_parse((cc_bytes){data, size}, "the pair", &pair, &err) ||
        json_array_size(pair) != 2 || !cc_schema_compile(json_array_get(pair, 0), &schema, &err)) {
        return 0;
    }
    err = (cc_error){0};
    if (!cc_schema_validate(schema, json_array_get(pair, 1), &err) && err.message[0] == '\0') {
        abort();
    }
    return 0;
}
