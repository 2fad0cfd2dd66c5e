#include "host/broker/telemetry/traces.h"

#include "tests/unit/unit.h"

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define SPAN "00f067aa0ba902b7"

static void test_traceparents_are_read_strictly(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"00-" TRACE "-" SPAN "-01", "00-" TRACE "-" SPAN "-01"},
        {"00-" TRACE "-" SPAN "-02", "00-" TRACE "-" SPAN "-00"},
        {"cc-" TRACE "-" SPAN "-03-more", "00-" TRACE "-" SPAN "-01"},
        {"cc-" TRACE "-" SPAN "-01more", NULL},
        {"00-" TRACE "-" SPAN "-01-", NULL},
        {"ff-" TRACE "-" SPAN "-01", NULL},
        {"00-" TRACE "-00F067AA0BA902B7-01", NULL},
        {"00-" TRACE "-0000000000000000-01", NULL},
        {"00-00000000000000000000000000000000-" SPAN "-01", NULL},
        {"00-" TRACE "-" SPAN, NULL},
        {"00" TRACE SPAN "01", NULL},
        {"", NULL},
        {NULL, NULL},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        char text[CC_TRACEPARENT_SIZE];
        cc_trace_context context = cc_traceparent_parse(cases[i][0]);
        assert_int_equal(cc_trace_context_is_valid(&context), cases[i][1] != NULL);
        if (cases[i][1] != NULL) {
            assert_string_equal(cc_traceparent_format(&context, text), cases[i][1]);
        }
    }
}

static void test_without_a_collector_the_callers_context_is_passed_on(void **state) {
    (void)state;
    CC_AUTO(json_t) *settings = json_object();
    cc_traces *traces = NULL;
    cc_span request = {0};
    cc_span call = {0};
    char text[CC_TRACEPARENT_SIZE];
    cc_error err;
    ASSERT_OK(cc_traces_new(settings, NULL, &traces, &err));
    cc_span_begin(&request, traces, CC_SPAN_SERVER, "00-" TRACE "-" SPAN "-01", NULL, "request");
    cc_span_begin(&call, traces, CC_SPAN_CLIENT, NULL, NULL, "call");
    assert_string_equal(cc_span_traceparent(&call, text), "00-" TRACE "-" SPAN "-01");
    cc_span_drop(&call);
    cc_span_drop(&request);

    cc_span_begin(&call, traces, CC_SPAN_CLIENT, NULL, &(cc_subject){.sandbox = "a"}, "call");
    assert_null(cc_span_traceparent(&call, text));
    cc_span_drop(&call);
    cc_traces_free(traces);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_traceparents_are_read_strictly),
        cmocka_unit_test(test_without_a_collector_the_callers_context_is_passed_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
