#include <stdio.h>

#include "attestation/collect/collect.h"
#include "common/file.h"
#include "tests/unit/collect/fake_kernel.h"
#include "tests/unit/unit.h"

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define COLLECT() (cc_collected_drop(&got), cc_collect_evidence(&options, data, &got, &err))

static const uint8_t data[CC_COLLECT_DATA_SIZE] = {1, 2, 3, [63] = 64};
static char root[32];
static cc_collect_options options;
static cc_collected got;
static cc_error err;

static int set_up(void **state) {
    (void)state;
    (void)snprintf(root, sizeof root, "/tmp/cc-collect-XXXXXX");
    options = (cc_collect_options){.root = root};
    kernel = (fake_kernel){.quote_version = 4};
    return mkdtemp(root) == NULL;
}

static int tear_down(void **state) {
    (void)state;
    cc_collected_drop(&got);
    return !cc_folder_remove(root, &err) || kernel.open_entries != 0;
}

static void add_device(const char *name) {
    cc_path path;
    ASSERT_OK(cc_path_format(&path, &err, "%s/dev", root));
    ASSERT_OK(cc_folder_make(path.text, 0700, &err));
    ASSERT_OK(cc_path_format(&path, &err, "%s/dev/%s", root, name));
    ASSERT_OK(cc_file_replace(path.text, cc_bytes_of_text(""), 0600, &err));
}

static void add_tsm(const char *provider) {
    cc_path path;
    ASSERT_OK(cc_path_format(&path, &err, "%s/sys/kernel/config/tsm/report", root));
    ASSERT_OK(cc_folder_make(path.text, 0700, &err));
    kernel.provider = provider;
}

static void fail_requests(int count, int error, uint32_t vmm_error) {
    kernel = (fake_kernel){.provider = kernel.provider,
                           .quote_version = 4,
                           .failures = count,
                           .failure_errno = error,
                           .failure_vmm = vmm_error};
}

static void no_tee_is_named(void **state) {
    (void)state;
    ASSERT_FAILS(COLLECT(), CC_ERR_NOT_FOUND, "not a confidential VM");
    add_tsm(NULL);
    ASSERT_FAILS(COLLECT(), CC_ERR_NOT_FOUND, "no report driver");
    add_tsm("arm_cca_guest\n");
    ASSERT_FAILS(COLLECT(), CC_ERR_NOT_FOUND, "found \"arm_cca_guest\"");
}

static void the_device_is_preferred_and_tsm_can_be_asked_for(void **state) {
    (void)state;
    add_tsm("sev_guest\n");
    const cc_collect_interface used[] = {CC_COLLECT_TSM, CC_COLLECT_DEVICE, CC_COLLECT_TSM};
    for (uint32_t i = 0; i < CC_COUNT(used); i++) {
        options.interface = i == 2 ? CC_COLLECT_TSM : CC_COLLECT_ANY;
        options.vmpl = i + 1;
        ASSERT_OK(COLLECT());
        assert_int_equal(got.tee, CC_COLLECT_SNP);
        assert_int_equal(got.interface, used[i]);
        assert_int_equal(got.bytes.len, 1184);
        assert_memory_equal(got.bytes.data + 0x50, data, sizeof data);
        assert_int_equal(kernel.vmpl, i + 1);
        add_device("sev-guest");
    }
}

static void a_short_buffer_is_grown(void **state) {
    (void)state;
    add_device("sev-guest");
    kernel.table_len = 5000;
    ASSERT_OK(COLLECT());
    assert_int_equal(kernel.requests, 2);
    assert_int_equal(got.bytes.len, 1184 + 8192);
    assert_int_equal(got.bytes.data[1184 + 4999], FAKE_TABLE_BYTE);
}

static void an_impossible_table_is_left_out(void **state) {
    (void)state;
    add_device("sev-guest");
    const uint32_t claims[] = {4096, 5000, 8192, 20480, 0xFFFFF000};
    for (size_t i = 0; i < CC_COUNT(claims); i++) {
        kernel = (fake_kernel){.table_claim = claims[i]};
        ASSERT_OK(COLLECT());
        assert_int_equal(got.bytes.len, 1184);
        assert_in_range(kernel.requests, 2, 3);
    }
}

static void throttling_is_waited_out_but_not_for_ever(void **state) {
    (void)state;
    add_device("sev-guest");
    fail_requests(3, EAGAIN, 2);
    ASSERT_OK(COLLECT());
    assert_int_equal(kernel.pauses, 3);
    fail_requests(1000, EIO, 2);
    ASSERT_FAILS(COLLECT(), CC_ERR_UNAVAILABLE, "throttled 30 report requests");
}

static void a_failed_exchange_is_not_repeated(void **state) {
    (void)state;
    add_device("sev-guest");
    fail_requests(1, ETIMEDOUT, 2);
    ASSERT_FAILS(COLLECT(), CC_ERR_UNAVAILABLE, "relaunch the VM");
    fail_requests(1, ENOTTY, 0);
    ASSERT_FAILS(COLLECT(), CC_ERR_UNAVAILABLE, "relaunch the VM");
    fail_requests(1, EIO, 7);
    ASSERT_FAILS(COLLECT(), CC_ERR_UNAVAILABLE, "host error 0x7");
}

static void the_firmware_status_and_size_are_checked(void **state) {
    (void)state;
    add_device("sev-guest");
    kernel.status = 0x16;
    ASSERT_FAILS(COLLECT(), CC_ERR_SYSTEM, "status 0x16");
    kernel = (fake_kernel){.report_size = 1000};
    ASSERT_FAILS(COLLECT(), CC_ERR_MALFORMED, "found 1000");
    add_tsm("sev_guest\n");
    options.interface = CC_COLLECT_TSM;
    ASSERT_FAILS(COLLECT(), CC_ERR_MALFORMED, "found 1000");
}

static void tsm_appends_the_table(void **state) {
    (void)state;
    add_tsm("sev_guest\n");
    kernel.table_len = 5000;
    ASSERT_OK(COLLECT());
    assert_int_equal(got.bytes.len, 1184 + 5000);
}

static void another_writer_is_noticed(void **state) {
    (void)state;
    add_tsm("sev_guest\n");
    kernel.interfering_writer = true;
    ASSERT_FAILS(COLLECT(), CC_ERR_CONFLICT, "expected generation 2, found 3");
}

static void other_report_data_is_refused(void **state) {
    (void)state;
    kernel.other_report_data = true;
    add_tsm("tdx_guest\n");
    ASSERT_FAILS(COLLECT(), CC_ERR_UNTRUSTED, "other report data");
    add_tsm("sev_guest\n");
    ASSERT_FAILS(COLLECT(), CC_ERR_UNTRUSTED, "other report data");
    add_device("sev-guest");
    ASSERT_FAILS(COLLECT(), CC_ERR_UNTRUSTED, "other report data");
    add_device("tdx_guest");
    ASSERT_FAILS(cc_collect_tdreport(&options, data, &got.bytes, &err), CC_ERR_UNTRUSTED, "other");
}

static void quotes_come_through_tsm(void **state) {
    (void)state;
    add_device("tdx_guest");
    ASSERT_FAILS(COLLECT(), CC_ERR_UNAVAILABLE, "configfs mounted");
    add_tsm("tdx_guest\n");
    for (kernel.quote_version = 4; kernel.quote_version <= 5; kernel.quote_version++) {
        ASSERT_OK(COLLECT());
        assert_int_equal(got.tee, CC_COLLECT_TDX);
        assert_int_equal(got.bytes.len, 5000);
    }
    ASSERT_FAILS(COLLECT(), CC_ERR_MALFORMED, "version 4 or 5, found 6");
    options.interface = CC_COLLECT_DEVICE;
    ASSERT_FAILS(COLLECT(), CC_ERR_USAGE, "only configfs-tsm");
}

static void a_failing_quote_service_is_named(void **state) {
    (void)state;
    add_tsm("tdx_guest\n");
    fail_requests(2, EBUSY, 0);
    ASSERT_OK(COLLECT());
    fail_requests(1000, EBUSY, 0);
    ASSERT_FAILS(COLLECT(), CC_ERR_UNAVAILABLE, "did not answer");
    fail_requests(0, 0, 0);
    kernel.report_size = 600;
    ASSERT_FAILS(COLLECT(), CC_ERR_MALFORMED, "report data");
    kernel.quote_version = 0;
    ASSERT_FAILS(COLLECT(), CC_ERR_UNAVAILABLE, "empty quote");
}

static void assert_binding(size_t len) {
    cc_launch_binding binding;
    uint8_t expected[CC_COLLECT_BINDING_MAX];
    memset(expected, FAKE_BINDING_BYTE, sizeof expected);
    static const uint8_t any_data[CC_COLLECT_DATA_SIZE];
    CC_AUTO(cc_collected) own = {.tee = CC_COLLECT_TDX};
    ASSERT_OK(len == CC_COLLECT_BINDING_MAX || cc_collect_evidence(&options, any_data, &own, &err));
    ASSERT_OK(cc_collect_binding(&options, &own, &binding, &err));
    assert_int_equal(binding.len, len);
    assert_memory_equal(binding.bytes, expected, len);
}

static void the_binding_never_comes_from_a_quote(void **state) {
    (void)state;
    cc_launch_binding binding;
    add_tsm("tdx_guest\n");
    CC_AUTO(cc_collected) quote = {.tee = CC_COLLECT_TDX};
    ASSERT_OK(cc_buffer_append_zeros(&quote.bytes, 4096, &err));
    ASSERT_FAILS(cc_collect_binding(&options, &quote, &binding, &err), CC_ERR_NOT_FOUND,
                 "/dev/tdx_guest");
    add_device("tdx_guest");
    assert_binding(48);
}

static void the_snp_binding_is_host_data(void **state) {
    (void)state;
    add_tsm("sev_guest\n");
    assert_binding(32);
    add_device("sev-guest");
    assert_binding(32);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(no_tee_is_named),
        TEST(the_device_is_preferred_and_tsm_can_be_asked_for),
        TEST(a_short_buffer_is_grown),
        TEST(an_impossible_table_is_left_out),
        TEST(throttling_is_waited_out_but_not_for_ever),
        TEST(a_failed_exchange_is_not_repeated),
        TEST(the_firmware_status_and_size_are_checked),
        TEST(tsm_appends_the_table),
        TEST(another_writer_is_noticed),
        TEST(other_report_data_is_refused),
        TEST(quotes_come_through_tsm),
        TEST(a_failing_quote_service_is_named),
        TEST(the_binding_never_comes_from_a_quote),
        TEST(the_snp_binding_is_host_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
