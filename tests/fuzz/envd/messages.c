/* What a supervisor says about a file, a change, a command and its end. */
#include "host/broker/envd/messages.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool (*const converters[])(json_t *, json_t **, cc_error *) = {
        cc_message_entry, cc_message_change, cc_message_process, cc_message_exit};
    cc_error err;
    CC_AUTO(json_t) *item = NULL;
    if (!cc_json_parse((cc_bytes){data, size}, "the item", &item, &err)) {
        return 0;
    }
    for (size_t i = 0; i < CC_COUNT(converters); i++) {
        CC_AUTO(json_t) *message = NULL;
        CC_AUTO(cc_buffer) text = {0};
        if (converters[i](item, &message, &err) && !cc_json_dump(message, 0, &text, &err)) {
            abort();
        }
    }
    return 0;
}
