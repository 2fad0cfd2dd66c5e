#include "attestation/tdx/tdx_event_log.h"
#include "common/text.h"
#include "tests/unit/tdx/fixture.h"

#define EV_NO_ACTION 3
#define EV_SEPARATOR 4
#define SHA256 0xb
#define SHA384 0xc

/* head -c 96 /dev/zero | sha384sum */
#define EXTENDED_WITH_ZEROS                                                                        \
    "f57bb7ed82c6ae4a29e6c9879338c592c7d42a39135583e8"                                             \
    "ccbe3940f2344b0eb6eb8503db0ffd6a39ddd00cd07d8317"

static void put(cc_buffer *log, size_t width, uint64_t value) {
    cc_error err;
    ASSERT_OK(width > 8 ? cc_buffer_append_zeros(log, width, &err)
                        : cc_buffer_append_le(log, width, value, &err));
}

/* Declares SHA-256 and a second algorithm. */
static void start_log(cc_buffer *log, uint16_t algorithm) {
    cc_error err;
    cc_buffer_drop(log);
    put(log, 4, 1);
    put(log, 4, EV_NO_ACTION);
    put(log, 20, 0);
    put(log, 4, 16 + 8 + 4 + 8 + 1);
    ASSERT_OK(cc_buffer_append(log, CC_BYTES_OF("Spec ID Event03"), &err));
    put(log, 8, 0);
    put(log, 4, 2);
    put(log, 4, SHA256 | 32 << 16);
    put(log, 4, algorithm | 48 << 16);
    put(log, 1, 0);
}

/* An event with two digests, which are zero. */
static void add_event_with(cc_buffer *log, uint32_t index, uint32_t type, uint16_t first,
                           uint16_t second) {
    put(log, 4, index);
    put(log, 4, type);
    put(log, 4, 2);
    put(log, 2, first);
    put(log, first == SHA256 ? 32 : 48, 0);
    put(log, 2, second);
    put(log, second == SHA256 ? 32 : 48, 0);
    put(log, 4, 3);
    put(log, 3, 0x616263);
}

static void add_event(cc_buffer *log, uint32_t index, uint32_t type) {
    add_event_with(log, index, type, SHA256, SHA384);
}

static void each_register_that_differs_is_named(void **state) {
    fixture *f = *state;
    cc_error err;
    start_log(&f->event_log, SHA384);
    add_event(&f->event_log, 2, EV_SEPARATOR);
    add_event(&f->event_log, 1, EV_NO_ACTION);
    add_event(&f->event_log, 0, EV_SEPARATOR);
    put(&f->event_log, 7, UINT64_MAX);
    ASSERT_OK(cc_hex_decode_exact(EXTENDED_WITH_ZEROS, "RTMR", 48, f->body.rtmr[1], &err));
    expect_accept(f);
    for (unsigned differing = 1; differing < 1 << CC_TDX_RTMR_COUNT; differing++) {
        cc_tdx_body matching = f->body;
        for (unsigned i = 0; i < CC_TDX_RTMR_COUNT; i++) {
            f->body.rtmr[i][47] ^= (uint8_t)(differing >> i & 1);
        }
        expect_reject(f, "binding", "event-log", "lacks later events");
        for (unsigned i = 0; i < CC_TDX_RTMR_COUNT; i++) {
            char name[] = {'R', 'T', 'M', 'R', (char)('0' + i), '\0'};
            assert_int_equal(strstr(cc_verdict_message(f->verdict), name) != NULL,
                             differing >> i & 1);
        }
        f->body = matching;
    }
}

static void expect_bad_log(fixture *f, const char *text) {
    expect_reject(f, "malformed", CC_CHECK_FORMAT, text);
    start_log(&f->event_log, SHA384);
}

static void bad_logs_are_refused(void **state) {
    fixture *f = *state;
    cc_buffer *log = &f->event_log;
    put(log, 4, 0x4c454343);
    put(log, 52, 0);
    expect_bad_log(f, "this is the ACPI table");
    log->data[32] = 's';
    expect_bad_log(f, "does not start with");
    log->data[56] = 9;
    expect_bad_log(f, "declares 9 digest algorithms");
    start_log(log, 0x12);
    expect_bad_log(f, "no SHA-384 digests");
    add_event(log, 5, EV_SEPARATOR);
    expect_bad_log(f, "event 1, at byte 69: expected a register index from 0 to 4, found 5");
    add_event_with(log, 1, EV_SEPARATOR, SHA384, SHA384);
    expect_bad_log(f, "two SHA-384 digests");
    add_event_with(log, 1, EV_SEPARATOR, SHA256, SHA256);
    expect_bad_log(f, "no SHA-384 digest");
    add_event_with(log, 1, EV_SEPARATOR, SHA384, 0x12);
    expect_bad_log(f, "does not declare its algorithm 0x12");
    add_event(log, 1, EV_SEPARATOR);
    cc_buffer_set_len(log, log->len - 1);
    expect_bad_log(f, "data needs 3 bytes");
    put(log, 16, 0);
    add_event(log, 1, EV_SEPARATOR); /* Hidden in the padding. */
    expect_bad_log(f, "expected 1 to 2 digests, found 0");
    for (size_t i = 0; i <= CC_TDX_EVENT_LOG_MAX_EVENTS; i++) {
        add_event(log, 1, EV_NO_ACTION);
    }
    expect_bad_log(f, "more than 16384 events");
    expect_accept(f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TDX_TEST(each_register_that_differs_is_named),
        TDX_TEST(bad_logs_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
