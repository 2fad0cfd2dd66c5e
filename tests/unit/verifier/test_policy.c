#include "attestation/core/policy.h"
#include "tests/unit/unit.h"

#define HEX32 "00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF"
#define HEX48 HEX32 "00112233445566778899aabbccddeeff"

static cc_error err;

static bool apply(cc_policy *policy, const char *members) {
    CC_AUTO(cc_buffer) text = {0};
    ASSERT_OK(cc_buffer_printf(&text, &err, "{\"version\": 1, %s}", members));
    for (char *quote = (char *)text.data; (quote = strchr(quote, '\'')) != NULL;) {
        *quote = '"';
    }
    return cc_policy_read_json(policy, text.data, text.len, &err);
}

static void defaults_are_strict(void **state) {
    (void)state;
    CC_AUTO(cc_policy) *policy = NULL;
    ASSERT_OK(cc_policy_new(&policy, &err));
    assert_false(policy->allow_debug || policy->allow_migration || policy->waiver.present);
    assert_int_equal(policy->snp.vmpls, 1);
    assert_true(policy->snp.floors.count > 0);
    assert_true(cc_policy_takes_tcb_status(policy, "UpToDate"));
    assert_false(cc_policy_takes_tcb_status(policy, "SWHardeningNeeded"));
}

static void each_key_reaches_its_setting(void **state) {
    (void)state;
    CC_AUTO(cc_policy) *policy = NULL;
    ASSERT_OK(cc_policy_new(&policy, &err));
    ASSERT_OK(apply(policy, "'comment': ['any'], 'kinds': ['tdx', 'nitro'],"
                            "'rtmrs': {'3': '0x" HEX48 "'}, 'pcrs': {'31': ['" HEX32 "']},"
                            "'host_data': '01', 'chips': '0011223344556677',"
                            "'snp': {'floors': {'as_of': '2027-03-01', 'rows': ["
                            "  {'bulletin': 'B', 'product': 'turin', 'min': {'fmc': 2}}]}},"
                            "'tdx': {'tcb_statuses': ['OutOfDate'], 'min_evaluation_number': 20,"
                            "  'min_tee_tcb_svn': '0b010000000000000000000000000000',"
                            "  'allow_service_td': false}"));
    for (cc_field field = 0; field < CC_FIELD_COUNT; field++) {
        assert_int_equal(cc_policy_expects(policy, field),
                         field == CC_FIELD_RTMR0 + 3 || field == CC_FIELD_PCR0 + 31 ||
                             field == CC_FIELD_HOST_DATA || field == CC_FIELD_CHIP);
    }
    assert_true(cc_policy_takes_kind(policy, "nitro") && !cc_policy_takes_kind(policy, "snp"));
    assert_int_equal(policy->snp.floors.count, 1);
    assert_int_equal(policy->snp.floors.rows[0].min.level[CC_SNP_FMC], 2);
    assert_true(cc_policy_takes_tcb_status(policy, "OutOfDate") &&
                cc_policy_takes_tcb_status(policy, "UpToDate"));
    assert_int_equal(policy->tdx.min_evaluation_number, 20);
    assert_int_equal(policy->tdx.min_tee_tcb_svn[0], 11);
    assert_false(policy->tdx.allow_service_td);
}

static void mistakes_are_named_and_change_nothing(void **state) {
    (void)state;
    static const char *const mistakes[][2] = {
        {"'measurement': []", "unknown key 'measurement'"},
        {"'snp': {'vmpl': 0}", "snp: unknown key 'vmpl'"},
        {"'measurements': []", "the list is empty"},
        {"'measurements': null", "expected a string"},
        {"'measurements': ['" HEX48 "', '" HEX32 "']", "item 2: a value of measurement has 48"},
        {"'report_data': ''", "1 to 1024"},
        {"'host_data': 'xy'", "not a hex digit"},
        {"'rtmrs': {}", "expected an object"},
        {"'rtmrs': {'4': '" HEX48 "'}", "from 0 to 3"},
        {"'pcrs': {'7': '" HEX32 "', '07': '" HEX32 "'}", "twice"},
        {"'kinds': 'sgx'", "'sgx' is not a kind"},
        {"'enforce_floors': 'true'", "true or false"},
        {"'tcb_waiver': {'reason': 'for ever'}", "'expires' is missing"},
        {"'tcb_waiver': {'expires': '2027-01-01', 'reason': ''}", "reason: expected a string"},
        {"'snp': {'vmpls': [4]}", "from 0 to 3"},
        {"'snp': {'products': ['Bergamo']}", "covers Bergamo"},
        {"'snp': {'min_tcb': {'Milan': {'fmc': 1}}}", "unknown key 'fmc'"},
        {"'snp': {'min_tcb': {'Milan': {'snp': 256}}}", "0 to 255"},
        {"'snp': {'floors': {'as_of': '2027-01-01', 'rows': "
         "[{'bulletin': 'B', 'product': 'Milan', 'cpuid': '191101'}]}}",
         "not a Milan"},
        {"'tdx': {'tcb_statuses': ['Revoked']}", "'Revoked' is not"},
    };
    CC_AUTO(cc_policy) *policy = NULL;
    ASSERT_OK(cc_policy_new(&policy, &err));
    for (size_t i = 0; i < CC_COUNT(mistakes); i++) {
        CC_AUTO(cc_buffer) members = {0};
        ASSERT_OK(cc_buffer_printf(&members, &err, "'allow_debug': true, %s", mistakes[i][0]));
        ASSERT_FAILS(apply(policy, cc_buffer_text(&members)), CC_ERR_USAGE, mistakes[i][1]);
        assert_false(policy->allow_debug);
    }
    ASSERT_FAILS(apply(policy, "'version': 1"), CC_ERR_MALFORMED, "duplicate");
    ASSERT_FAILS(cc_policy_read_json(policy, "{}", 2, &err), CC_ERR_USAGE, "'version' is missing");
    ASSERT_FAILS(cc_policy_read_json(policy, "{\"version\":2}", 13, &err), CC_ERR_USAGE,
                 "expected the number 1");
}

static void copies_are_independent_and_kinds_only_narrow(void **state) {
    (void)state;
    CC_AUTO(cc_policy) *policy = NULL;
    CC_AUTO(cc_policy) *copy = NULL;
    ASSERT_OK(cc_policy_new(&policy, &err) && apply(policy, "'host_data': '01', 'kinds': 'tdx'") &&
              cc_policy_copy(policy, &copy, &err));
    cc_policy_forget(policy, CC_FIELD_HOST_DATA);
    assert_true(cc_policy_expects(copy, CC_FIELD_HOST_DATA));
    ASSERT_OK(cc_policy_require_kind(copy, "snp", &err));
    assert_false(cc_policy_takes_kind(copy, "snp") || cc_policy_takes_kind(copy, "tdx"));
    assert_true(cc_policy_takes_kind(policy, "tdx"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_strict),
        cmocka_unit_test(each_key_reaches_its_setting),
        cmocka_unit_test(mistakes_are_named_and_change_nothing),
        cmocka_unit_test(copies_are_independent_and_kinds_only_narrow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
