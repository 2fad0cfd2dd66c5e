/* The one thing from its host that a guest parses while it collects evidence. */
#include "attestation/collect/collect.h"
#include "tests/fuzz/fuzz.h"

#define SHORTEST_BODY_END (48 + 584)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint8_t report_data[CC_COLLECT_DATA_SIZE];
    cc_error err;
    if (cc_collect_check_quote((cc_bytes){data, size}, report_data, &err) &&
        size < SHORTEST_BODY_END) {
        abort();
    }
    return 0;
}
