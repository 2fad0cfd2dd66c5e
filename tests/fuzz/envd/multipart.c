/* An upload: a line with its Content-Type, then a body, which is inflated if it is gzip. Its parts
 * must be the same whether it comes whole or a byte at a time. */
#include "host/broker/envd/multipart.h"
#include "host/broker/envd/gunzip.h"
#include "host/broker/http/syntax.h"
#include "tests/fuzz/fuzz.h"

static bool on_begin(void *seen, const char *name, const char *file_name, cc_error *err) {
    return cc_buffer_printf(seen, err, "<%s|%s>", name, file_name == NULL ? "" : file_name);
}

static bool on_data(void *seen, cc_bytes piece, cc_error *err) {
    return cc_buffer_append(seen, piece, err);
}

static bool on_end(void *seen, cc_error *err) {
    return cc_buffer_printf(seen, err, "</>");
}

static bool on_inflated(void *parser, cc_bytes piece, cc_error *err) {
    return cc_multipart_feed(parser, piece, err);
}

static bool parse(cc_bytes in, size_t step, cc_buffer *seen) {
    cc_error err;
    CC_AUTO(cc_buffer) type = {0};
    CC_AUTO(cc_multipart) parser = {.sink = {on_begin, on_data, on_end, seen}};
    CC_AUTO(cc_gunzip) *gunzip = NULL;
    bool going = cc_buffer_append(&type, cc_http_take_until(&in, '\n'), &err) &&
                 cc_multipart_begin(&parser, cc_buffer_text(&type), &err) &&
                 (!cc_bytes_start_with(in, cc_bytes_of_text("\x1f\x8b")) ||
                  cc_gunzip_new(1 << 16, on_inflated, &parser, &gunzip, &err));
    for (cc_bytes piece; going && in.len > 0;) {
        going = cc_read_bytes(&in, "a piece", step < in.len ? step : in.len, &piece, &err) &&
                (gunzip == NULL ? cc_multipart_feed(&parser, piece, &err)
                                : cc_gunzip_feed(gunzip, piece, &err));
    }
    return going && cc_multipart_finish(&parser, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CC_AUTO(cc_buffer) whole = {0};
    CC_AUTO(cc_buffer) cut = {0};
    if (parse((cc_bytes){data, size}, size, &whole) && parse((cc_bytes){data, size}, 1, &cut) &&
        !cc_bytes_equal(cc_buffer_bytes(&whole), cc_buffer_bytes(&cut))) {
        abort();
    }
    return 0;
}
