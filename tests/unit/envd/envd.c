#define ZLIB_CONST
#include <zlib.h>

#include "host/broker/envd/gunzip.h"
#include "host/broker/envd/messages.h"
#include "host/broker/envd/multipart.h"
#include "tests/unit/unit.h"

#define TYPE "multipart/form-data; charset=utf-8; boundary=\"edge\""
#define PART "--edge\r\nContent-Disposition: form-data; "

static bool on_begin(void *seen, const char *name, const char *file_name, cc_error *err) {
    return cc_buffer_printf(seen, err, "<%s|%s>", name, file_name == NULL ? "none" : file_name);
}

static bool on_data(void *seen, cc_bytes piece, cc_error *err) {
    return cc_buffer_append(seen, piece, err);
}

static bool on_end(void *seen, cc_error *err) {
    return cc_buffer_printf(seen, err, "</>");
}

static bool parse(const char *type, const char *body, size_t step, cc_buffer *seen, cc_error *err) {
    CC_AUTO(cc_multipart) parser = {.sink = {on_begin, on_data, on_end, seen}};
    bool going = cc_multipart_begin(&parser, type, err);
    for (cc_bytes in = cc_bytes_of_text(body), piece; going && in.len > 0;) {
        going = cc_read_bytes(&in, "a piece", step < in.len ? step : in.len, &piece, err) &&
                cc_multipart_feed(&parser, piece, err);
    }
    return going && cc_multipart_finish(&parser, err);
}

static void parts_are_the_same_however_the_body_is_cut(void **state) {
    (void)state;
    cc_error err;
    const char *body = "preamble\r\n" PART "name=\"file\"; filename=\"/a b/%22c;\\\"é\"\r\n"
                       "Content-Type: text/plain\r\n\r\none\r\n--edg\r\n\r\n" PART
                       "NAME=file\r\n\r\n\r\n" PART "filename=\"\"; name=other\r\n\r\nthree"
                       "\r\n--edge--\r\nepilogue";
    for (size_t step = 1; step <= strlen(body); step++) {
        CC_AUTO(cc_buffer) seen = {0};
        ASSERT_OK(parse(TYPE, body, step, &seen, &err));
        assert_string_equal(cc_buffer_text(&seen), "<file|/a b/\"c;\"é>one\r\n--edg\r\n</>"
                                                   "<file|none></><other|>three</>");
    }
}

static void bad_multipart_bodies_are_refused(void **state) {
    (void)state;
    cc_error err;
    CC_AUTO(cc_buffer) seen = {0};
    CC_AUTO(cc_buffer) endless = {0};
    ASSERT_OK(cc_buffer_printf(&endless, &err, PART "name=%*s", 20000, "x"));
    const char *const cases[][3] = {
        {"multipart/form-data", "", "needs a boundary"},
        {TYPE, PART "name=file\r\n\r\ncut short", "ends before its last boundary"},
        {TYPE, PART "name=\"file\r\n\r\n\r\n--edge--", "without an end"},
        {TYPE, "--edge\r\n\r\ndata\r\n--edge--", "without a Content-Disposition"},
        {TYPE, "--edgeless\r\nA: b\r\n\r\n\r\n--edge--", "a bad head"},
        {TYPE, cc_buffer_text(&endless), "over 16 KiB"},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        ASSERT_FAILS(parse(cases[i][0], cases[i][1], 100, &seen, &err), CC_ERR_MALFORMED,
                     cases[i][2]);
    }
}

static void append_gzip_of_zeros(cc_buffer *out, size_t len) {
    cc_error err;
    CC_AUTO(cc_buffer) zeros = {0};
    ASSERT_OK(cc_buffer_append_zeros(&zeros, len, &err) && cc_buffer_reserve(out, len + 64, &err));
    z_stream stream = {.next_in = zeros.data,
                       .avail_in = (uInt)len,
                       .next_out = out->data + out->len,
                       .avail_out = (uInt)len + 64};
    assert_int_equal(deflateInit2(&stream, 9, Z_DEFLATED, MAX_WBITS + 16, 8, 0), Z_OK);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    cc_buffer_set_len(out, out->len + stream.total_out);
    assert_int_equal(deflateEnd(&stream), Z_OK);
}

static bool inflate_all(cc_bytes packed, uint64_t max, cc_buffer *seen, cc_error *err) {
    CC_AUTO(cc_gunzip) *gunzip = NULL;
    cc_buffer_set_len(seen, 0);
    return cc_gunzip_new(max, on_data, seen, &gunzip, err) && cc_gunzip_feed(gunzip, packed, err) &&
           cc_gunzip_finish(gunzip, err);
}

static void gzip_is_inflated_whole_and_within_its_limit(void **state) {
    (void)state;
    cc_error err;
    CC_AUTO(cc_buffer) packed = {0};
    CC_AUTO(cc_buffer) seen = {0};
    size_t total = (1 << 20) + 5;
    append_gzip_of_zeros(&packed, 1 << 20);
    append_gzip_of_zeros(&packed, 5);
    cc_bytes all = cc_buffer_bytes(&packed);
    ASSERT_OK(inflate_all(all, total, &seen, &err));
    assert_int_equal(seen.len, total);
    ASSERT_FAILS(inflate_all(all, 200000, &seen, &err), CC_ERR_USAGE, "may inflate to 200000");
    assert_true(seen.len <= 200000);
    ASSERT_FAILS(inflate_all((cc_bytes){all.data, all.len - 1}, total, &seen, &err),
                 CC_ERR_MALFORMED, "cut short");
    packed.data[packed.len - 6] ^= 1;
    ASSERT_FAILS(inflate_all(all, total, &seen, &err), CC_ERR_MALFORMED, "not valid gzip");
}

typedef bool converter(json_t *item, json_t **out, cc_error *err);

/* Converts the JSON `text` with the members of `changes` over it. */
static bool convert(converter *run, const char *text, const char *changes, json_t **out,
                    cc_error *err) {
    CC_AUTO(json_t) *item = json_loads(text, 0, NULL);
    assert_int_equal(json_object_update_new(item, json_loads(changes, 0, NULL)), 0);
    return run(item, out, err);
}

#define ENTRY                                                                                      \
    "{\"path\":\"/a/b\",\"mode\":41471,\"target_mode\":33188,\"size\":3,\"seconds\":0,"            \
    "\"nanoseconds\":5,\"owner\":\"u\",\"group\":\"g\",\"target\":\"/c\"}"

static void only_known_members_reach_a_client(void **state) {
    (void)state;
    cc_error err;
    CC_AUTO(json_t) *entry = NULL;
    CC_AUTO(json_t) *expected =
        json_loads("{\"name\":\"b\",\"path\":\"/a/b\",\"type\":\"FILE_TYPE_FILE\",\"size\":\"3\","
                   "\"mode\":420,\"permissions\":\"Lrwxrwxrwx\",\"owner\":\"u\",\"group\":\"g\","
                   "\"modifiedTime\":\"9999-12-31T23:59:59.000000005Z\",\"symlinkTarget\":\"/c\","
                   "\"isSymlink\":true}",
                   0, NULL);
    ASSERT_OK(convert(cc_message_entry, ENTRY,
                      "{\"name\":\"../x\",\"cc\":1,\"seconds\":9000000000000000000}", &entry,
                      &err));
    assert_true(json_equal(entry, expected));
}

static void impossible_replies_are_refused(void **state) {
    (void)state;
    const struct {
        converter *run;
        const char *text;
        const char *changes;
    } cases[] = {
        {cc_message_entry, ENTRY, "{\"path\":\"relative\"}"},
        {cc_message_entry, ENTRY, "{\"size\":-1}"},
        {cc_message_entry, ENTRY, "{\"nanoseconds\":1000000000}"},
        {cc_message_entry, ENTRY, "{\"metadata\":{\"a\":{}}}"},
        {cc_message_change, "{\"name\":\"a\"}", "{\"type\":\"OTHER\"}"},
        {cc_message_process, "{\"argv\":[\"a\"]}", "{\"pid\":-1}"},
        {cc_message_process, "{\"pid\":1}", "{\"argv\":[]}"},
        {cc_message_process, "{\"pid\":1}", "{\"argv\":[\"a\",1]}"},
        {cc_message_exit, "{\"signal\":0}", "{\"code\":256}"},
        {cc_message_exit, "{\"code\":0}", "{\"signal\":1000}"},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        cc_error err;
        json_t *out = NULL;
        ASSERT_FAILS(convert(cases[i].run, cases[i].text, cases[i].changes, &out, &err),
                     CC_ERR_SYSTEM, "impossible");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_are_the_same_however_the_body_is_cut),
        cmocka_unit_test(bad_multipart_bodies_are_refused),
        cmocka_unit_test(gzip_is_inflated_whole_and_within_its_limit),
        cmocka_unit_test(only_known_members_reach_a_client),
        cmocka_unit_test(impossible_replies_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
