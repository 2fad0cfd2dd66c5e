/* A stream of events must read the same, whole or a byte at a time. */
#include "host/broker/tools/sse.h"

#include "tests/fuzz/fuzz.h"

static bool read_all(cc_bytes left, size_t step, cc_buffer *all) {
    CC_AUTO(cc_sse) sse = {0};
    CC_AUTO(cc_buffer) data = {0};
    cc_error err;
    for (cc_bytes piece = {0}; left.len + piece.len > 0;) {
        if ((piece.len == 0 && !cc_read_bytes(&left, "a piece", step, &piece, &err)) ||
            !cc_sse_take(&sse, &piece, 1024, &data, &err) ||
            !cc_buffer_append(all, cc_buffer_bytes(&data), &err)) {
            return false;
        }
    }
    return cc_buffer_printf(all, &err, "%s", sse.last_id);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CC_AUTO(cc_buffer) whole = {0};
    CC_AUTO(cc_buffer) by_byte = {0};
    if (read_all((cc_bytes){data, size}, size, &whole) !=
            read_all((cc_bytes){data, size}, 1, &by_byte) ||
        !cc_bytes_equal(cc_buffer_bytes(&whole), cc_buffer_bytes(&by_byte))) {
        abort();
    }
    return 0;
}
