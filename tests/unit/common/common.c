#include <sys/prctl.h>

#include "common/base64.h"
#include "common/frame.h"
#include "common/secret.h"
#include "common/text.h"
#include "tests/unit/unit.h"

static void the_reader_stops_at_the_end(void **state) {
    (void)state;
    cc_error err;
    const uint8_t data[] = {2, 0, 0xAA, 0xBB, 9, 0, 1};
    cc_bytes in = CC_BYTES_OF(data);
    cc_bytes out;
    ASSERT_OK(cc_read_sized16(&in, "first", &out, &err));
    assert_memory_equal(out.data, "\xAA\xBB", 2);
    ASSERT_FAILS(cc_read_sized16(&in, "second", &out, &err), CC_ERR_MALFORMED, "needs 9 bytes");
    assert_int_equal(in.len, 3);
    ASSERT_FAILS(cc_read_at(in, "far", 2, UINT64_MAX, &out, &err), CC_ERR_MALFORMED, "far");
    ASSERT_FAILS(cc_read_end(in, "it", &err), CC_ERR_MALFORMED, "3 unexpected bytes");
}

static void messages_cannot_steer_a_terminal(void **state) {
    (void)state;
    cc_error err;
    const char override[] = {'\xE2', '\x80', '\xAE', '\0'};
    cc_error_set(&err, CC_ERR_USAGE, "a\x1b[m\n\xC2\x9B\xC0\xAF%s \xC3\xA9\xE2\x82", override);
    cc_error_prepend(&err, "in %d", 1);
    assert_string_equal(err.message, "in 1: a?[m???????? \xC3\xA9??");
}

static void base64_follows_rfc_4648(void **state) {
    (void)state;
    cc_error err;
    static const char *const good[][2] = {{"", ""},
                                          {"Zg==", "f"},
                                          {"Zm8", "fo"},
                                          {"Zm9vYmFy", "foobar"},
                                          {"-_8", "\xFB\xFF"},
                                          {"+/8=", "\xFB\xFF"}};
    for (size_t i = 0; i < CC_COUNT(good); i++) {
        CC_AUTO(cc_buffer) out = {0};
        ASSERT_OK(cc_base64_decode(cc_bytes_of_text(good[i][0]), "it", &out, &err));
        assert_string_equal(cc_buffer_text(&out), good[i][1]);
    }
    static const char *const bad[] = {"Z", "Zg=", "Z===", "Zg==Zg==", "Zm 8", "Zm.8"};
    for (size_t i = 0; i < CC_COUNT(bad); i++) {
        CC_AUTO(cc_buffer) out = {0};
        ASSERT_FAILS(cc_base64_decode(cc_bytes_of_text(bad[i]), "it", &out, &err), CC_ERR_MALFORMED,
                     "base64");
    }
}

static void times_and_numbers_are_strict(void **state) {
    (void)state;
    cc_error err;
    time_t time = 0;
    ASSERT_OK(cc_time_parse("2001-09-09T03:46:40.5+02:00", "it", &time, &err));
    assert_int_equal(time, 1000000000);
    static const char *const times[] = {"2001-02-29", "2001-09-09T01:46:40", "2001-09-09T", ""};
    for (size_t i = 0; i < CC_COUNT(times); i++) {
        ASSERT_FAILS(cc_time_parse(times[i], "it", &time, &err), CC_ERR_MALFORMED, "such as");
    }
    static const char *const numbers[] = {"-1", " 1", "1x", "0x", "", "18446744073709551616"};
    for (size_t i = 0; i < CC_COUNT(numbers); i++) {
        uint64_t number = 0;
        ASSERT_FAILS(cc_number_parse(numbers[i], "it", 0, UINT64_MAX, &number, &err), CC_ERR_USAGE,
                     "whole number");
    }
}

static void json_refuses_duplicates_and_nuls(void **state) {
    (void)state;
    cc_error err;
    json_t *json = NULL;
    ASSERT_FAILS(cc_json_parse(cc_bytes_of_text("{\"key\":1,\n\"key\":2}"), "it", &json, &err),
                 CC_ERR_MALFORMED, "line 2");
    assert_null(strstr(err.message, "\"key\""));
    ASSERT_FAILS(cc_json_parse((cc_bytes){(const uint8_t *)"[1\0]", 4}, "it", &json, &err),
                 CC_ERR_MALFORMED, "NUL");
}

static void a_type_error_names_its_member(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[]", "it: Expected object"},
        {"{\"a\": 1}", "it: \"a\": Expected string"},
        {"{\"b\": 1}", "it: \"b\": Expected object"},
        {"{\"b\": {\"c\": 1}}", "it: \"c\": Expected true or false"},
        {"{\"d\": [1, null]}", "it: \"d\": Expected integer"},
        {"{\"a\": \"\", \"e\": \"1\"}", "it: \"e\": Expected integer"},
        {"{\"f\": 1}", "it: unknown member: f"},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        cc_error err;
        CC_AUTO(json_t) *json = json_loads(cases[i][0], 0, NULL);
        const char *text = NULL;
        size_t len = 0;
        int number = 0;
        ASSERT_FAILS(cc_json_unpack(json, "it", &err, "{s?s%, s?{s?b !}, s?[ii] s?i !}", "a", &text,
                                    &len, "b", "c", &number, "d", &number, &number, "e", &number),
                     CC_ERR_MALFORMED, cases[i][1]);
    }
}

static void a_frame_is_limited_before_it_arrives(void **state) {
    (void)state;
    cc_error err;
    const uint8_t header[] = {7, 0, 0, 1, 0};
    cc_bytes in = CC_BYTES_OF(header);
    cc_frame frame;
    bool whole = true;
    ASSERT_OK(cc_frame_take(&in, 256, &frame, &whole, &err));
    assert_false(whole);
    ASSERT_FAILS(cc_frame_take(&in, 255, &frame, &whole, &err), CC_ERR_LIMIT, "256 bytes");
}

static void a_process_with_secrets_cannot_be_dumped(void **state) {
    (void)state;
    cc_error err;
    ASSERT_OK(cc_secret_protect_process(&err));
    assert_int_equal(prctl(PR_GET_DUMPABLE), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reader_stops_at_the_end),
        cmocka_unit_test(messages_cannot_steer_a_terminal),
        cmocka_unit_test(base64_follows_rfc_4648),
        cmocka_unit_test(times_and_numbers_are_strict),
        cmocka_unit_test(json_refuses_duplicates_and_nuls),
        cmocka_unit_test(a_type_error_names_its_member),
        cmocka_unit_test(a_frame_is_limited_before_it_arrives),
        cmocka_unit_test(a_process_with_secrets_cannot_be_dumped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
