/* The gateway's parts that do no I/O. */
#include "tests/unit/unit.h"

#include "host/broker/tools/breaker.h"
#include "host/broker/tools/definition.h"
#include "host/broker/tools/result.h"
#include "host/broker/tools/sse.h"

#define SECRET "sk-line1\nline2"

static void events_are_read_wherever_the_pieces_end(void **state) {
    (void)state;
    static const char stream[] = "\xEF\xBB\xBF"
                                 "data: a\r\ndata:  b\r\n\r\n: comment\rid: 1\rretry: 25\rdata:\r\r"
                                 "event: other\ndata: skipped\n\n"
                                 "event: message\ndata:c\n\nid: 2\ndata: unfinished\n";
    cc_error err;
    for (size_t size = 1; size < sizeof stream; size++) {
        CC_AUTO(cc_sse) sse = {0};
        CC_AUTO(cc_buffer) data = {0};
        CC_AUTO(cc_buffer) all = {0};
        for (cc_bytes left = cc_bytes_of_text(stream), piece = {0}; left.len + piece.len > 0;) {
            ASSERT_OK(
                piece.len > 0 ||
                cc_read_bytes(&left, "a piece", size < left.len ? size : left.len, &piece, &err));
            ASSERT_OK(cc_sse_take(&sse, &piece, 100, &data, &err));
            ASSERT_OK(data.len == 0 || cc_buffer_printf(&all, &err, "[%s]", cc_buffer_text(&data)));
        }
        assert_string_equal(cc_buffer_text(&all), "[a\n b][c]");
        assert_string_equal(sse.last_id, "1");
        assert_int_equal(sse.retry_ms, 25);
    }
    CC_AUTO(cc_sse) sse = {0};
    CC_AUTO(cc_buffer) data = {0};
    cc_bytes many_lines = cc_bytes_of_text("data:123\ndata:456\ndata:789\n");
    ASSERT_FAILS(cc_sse_take(&sse, &many_lines, 12, &data, &err), CC_ERR_LIMIT, "more than 12");
}

static void a_breaker_opens_lets_one_try_and_closes(void **state) {
    (void)state;
    CC_AUTO(cc_breakers) all = {2, 10000, PTHREAD_MUTEX_INITIALIZER, NULL};
    assert_false(cc_breakers_fail(&all, "a", 0));
    assert_false(cc_breakers_succeed(&all, "a"));
    assert_false(cc_breakers_fail(&all, "a", 0));
    assert_int_equal(cc_breakers_enter(&all, "a", 0), 0);
    assert_true(cc_breakers_fail(&all, "a", 0));
    assert_int_equal(cc_breakers_enter(&all, "a", 1), 10);
    assert_int_equal(cc_breakers_enter(&all, "b", 1), 0);

    assert_int_equal(cc_breakers_peek(&all, "a", 10000), 0);
    assert_int_equal(cc_breakers_enter(&all, "a", 10000), 0);
    assert_int_equal(cc_breakers_enter(&all, "a", 10000), 10);
    assert_false(cc_breakers_fail(&all, "a", 15000));
    assert_int_equal(cc_breakers_peek(&all, "a", 20000), 5);
    assert_true(cc_breakers_succeed(&all, "a"));
    assert_int_equal(cc_breakers_enter(&all, "a", 20000), 0);
}

static void a_cut_leaves_whole_characters_and_no_part_of_a_secret(void **state) {
    (void)state;
    cc_error err;
    CC_AUTO(cc_redactor) redactor = {0};
    CC_AUTO(json_t) *given = cc_mcp_tool_text("\"\x01\xF0\x9F\x99\x82 " SECRET " \xC3\xA9.", false);
    ASSERT_OK(cc_redactor_hide_value(&redactor, SECRET, &err));
    for (size_t max = 0; max < 100; max++) {
        CC_AUTO(json_t) *result = NULL;
        CC_AUTO(cc_buffer) text = {0};
        ASSERT_OK(cc_tool_result(&(cc_mcp_message){.result = given},
                                 &(cc_result_terms){"a/b", max, false}, &redactor, &result, &err));
        const json_t *content = json_object_get(result, "content");
        ASSERT_OK(cc_json_dump(json_array_get(content, 0), JSON_COMPACT, &text, &err));
        assert_null(strstr(cc_buffer_text(&text), "sk-"));
        assert_true(text.len <= max || strstr(cc_buffer_text(&text), "was cut") != NULL);
    }
}

static void a_name_has_one_reading(void **state) {
    (void)state;
    cc_tool_name name;
    assert_true(cc_tool_name_parse("my-fs___read__file", &name));
    assert_string_equal(name.full, "my-fs/_read__file");
    static const char *const refused[] = {"",     "fs",     "fs__",    "__a",
                                          "fs/a", "a_b__c", "fs__a/b", "fs__*"};
    for (size_t i = 0; i < CC_COUNT(refused); i++) {
        assert_false(cc_tool_name_parse(refused[i], &name));
    }
}

static bool may_dial(const char *url, const char *named, const char *address, cc_error *err) {
    CC_AUTO(json_t) *settings = json_pack("{s:s, s:[s]}", "url", url, "addresses", named);
    CC_AUTO(cc_tool_server) server = {0};
    cc_address parsed;
    return cc_address_parse(address, &parsed) &&
           cc_tool_server_new(&(cc_caller){.role = CC_ROLE_OPERATOR}, "t", "s", settings, NULL,
                              &server, err) &&
           cc_tool_server_check_address(&server, &parsed, err);
}

/* Nothing is dialled. */
static void an_address_is_public_or_named(void **state) {
    (void)state;
    cc_error err;
    ASSERT_OK(may_dial("https://a.test", "10.0.0.0/8", "8.8.8.8", &err));
    ASSERT_OK(may_dial("http://a.test", "10.0.0.0/8", "10.1.2.3", &err));
    ASSERT_OK(may_dial("http://[::1]:80/", "10.0.0.0/8", "::1", &err));
    ASSERT_FAILS(may_dial("http://a.test", "10.0.0.0/8", "8.8.8.8", &err), CC_ERR_UNTRUSTED,
                 "https");
    ASSERT_FAILS(may_dial("https://a.test", "10.0.0.0/8", "::ffff:127.0.0.1", &err),
                 CC_ERR_UNTRUSTED, "does not name");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_are_read_wherever_the_pieces_end),
        cmocka_unit_test(a_breaker_opens_lets_one_try_and_closes),
        cmocka_unit_test(a_cut_leaves_whole_characters_and_no_part_of_a_secret),
        cmocka_unit_test(a_name_has_one_reading),
        cmocka_unit_test(an_address_is_public_or_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
