/* A byte that gives the size of the pieces, then a server's response. The value must not come out.
 */
#include "host/broker/egress/reply.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

#define VALUE "sk-secret"

static void check(const cc_buffer *text) {
    if (text->len > 0 && memmem(text->data, text->len, VALUE, strlen(VALUE)) != NULL) {
        abort();
    }
}

static bool feed(cc_reply_filter *filter, cc_bytes in, size_t step, cc_buffer *out, cc_error *err) {
    cc_bytes piece = {0};
    while (in.len + piece.len > 0 && out->len < (size_t)1 << 20) {
        if ((piece.len == 0 &&
             !cc_read_bytes(&in, "a piece", step < in.len ? step : in.len, &piece, err)) ||
            !cc_reply_filter_content(filter, &piece, out, err)) {
            return false;
        }
    }
    return cc_reply_filter_content(filter, &(cc_bytes){0}, out, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    cc_bytes in = {data, size};
    uint8_t step = 0;
    bool whole = false;
    CC_AUTO(cc_http_head) head = {0};
    CC_AUTO(cc_reply_filter) filter = {0};
    CC_AUTO(cc_buffer) fields = {0};
    CC_AUTO(cc_buffer) content = {0};
    if (cc_read_u8(&in, "the step", &step, &err) &&
        cc_http_head_take(&in, CC_HTTP_RESPONSE, &head, &whole, &err) && whole &&
        cc_redactor_hide_value(&filter.redactor, VALUE, &err) &&
        cc_reply_filter_head(&filter, &head, &err) && cc_http_head_format(&head, &fields, &err)) {
        (void)feed(&filter, in, (size_t)step + 1, &content, &err);
    }
    check(&fields);
    if (filter.content != CC_CONTENT_WEBSOCKET) { /* There a frame's header may spell part of it. */
        check(&content);
    }
    return 0;
}
