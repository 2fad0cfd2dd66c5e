/* What the policy makes of a genuine quote. */
#include "common/text.h"
#include "tests/unit/tdx/fixture.h"

static void debug_and_profiling_are_refused(void **state) {
    fixture *f = *state;
    for (unsigned bit = 0; bit < 8; bit++) {
        f->body.td_attributes = CC_TDX_ATTRIBUTE_SEPT_VE_DISABLE | UINT64_C(1) << bit;
        expect_reject(f, "debug", CC_CHECK_DEBUG, "TD attribute bit");
        expect_claim(f, "debug", "true");
    }
    cc_policy_allow_debug(f->policy);
    expect_accept(f);
}

static void another_kind_may_be_required(void **state) {
    fixture *f = *state;
    cc_error err;
    ASSERT_OK(cc_policy_require_kind(f->policy, "snp", &err));
    expect_reject(f, "policy", CC_CHECK_KIND, "does not take");
}

static void migration_is_refused(void **state) {
    fixture *f = *state;
    f->body.td_attributes |= CC_TDX_ATTRIBUTE_MIGRATABLE;
    expect_reject(f, "policy", CC_CHECK_MIGRATION, "bit 29");
    use_policy(f, "{\"version\": 1, \"allow_migration\": true}");
    expect_accept(f);
}

static void other_attributes_warn_unless_the_policy_rules(void **state) {
    fixture *f = *state;
    expect_accept(f);
    assert_false(has_warning(f, "attribute"));
    f->body.td_attributes = UINT64_C(1) << 62;
    expect_accept(f);
    assert_true(has_warning(f, "SEPT_VE_DISABLE"));
    assert_true(has_warning(f, "0x4000000000000000"));
    use_policy(f, "{\"version\": 1, \"tdx\": {\"required_attributes\": [28], "
                  "\"forbidden_attributes\": [16, 62]}}");
    expect_reject(f, "policy", "attributes", "bit 28 to be set");
    f->body.td_attributes |= CC_TDX_ATTRIBUTE_SEPT_VE_DISABLE;
    expect_reject(f, "policy", "attributes", "bit 62 to be clear");
    f->body.td_attributes = CC_TDX_ATTRIBUTE_SEPT_VE_DISABLE;
    expect_accept(f);
}

static void a_service_td_can_be_refused(void **state) {
    fixture *f = *state;
    f->body.type = CC_TDX_BODY_1_5;
    f->body.mr_service_td[47] = 1;
    expect_accept(f);
    assert_true(has_warning(f, "MRSERVICETD"));
    use_policy(f, "{\"version\": 1, \"tdx\": {\"allow_service_td\": false}}");
    expect_reject(f, "policy", "service-td", "MRSERVICETD");
    f->body.mr_service_td[47] = 0;
    expect_accept(f);
}

static void each_field_is_compared(void **state) {
    fixture *f = *state;
    cc_error err;
    const struct {
        cc_field field;
        uint8_t *value;
        size_t len;
        const char *check;
    } rows[] = {
        {CC_FIELD_MEASUREMENT, f->body.mr_td, 48, CC_CHECK_MEASUREMENT},
        {CC_FIELD_RTMR0, f->body.rtmr[0], 48, "rtmr0"},
        {CC_FIELD_RTMR0 + 1, f->body.rtmr[1], 48, "rtmr1"},
        {CC_FIELD_RTMR0 + 2, f->body.rtmr[2], 48, "rtmr2"},
        {CC_FIELD_RTMR0 + 3, f->body.rtmr[3], 48, "rtmr3"},
        {CC_FIELD_HOST_DATA, f->body.mr_config_id, 48, CC_CHECK_HOST_DATA},
        {CC_FIELD_REPORT_DATA, f->body.report_data, 64, CC_CHECK_REPORT_DATA},
    };
    for (size_t i = 0; i < CC_COUNT(rows); i++) {
        memset(rows[i].value, (int)i + 1, rows[i].len);
        ASSERT_OK(cc_policy_expect(f->policy, rows[i].field, rows[i].value, rows[i].len, &err));
        expect_accept(f);
        assert_int_equal(has_warning(f, "firmware alone"), i < 3);
        rows[i].value[rows[i].len - 1] ^= 1;
        expect_reject(f, i >= 5 ? "binding" : "policy", rows[i].check, "");
        rows[i].value[rows[i].len - 1] ^= 1;
    }
}

static void machines_can_be_listed(void **state) {
    fixture *f = *state;
    cc_error err;
    expect_accept(f);
    uint8_t ppid[16];
    ASSERT_OK(
        cc_hex_decode_exact(cc_verdict_claim(f->verdict, "ppid"), "ppid", sizeof ppid, ppid, &err));
    ppid[15] ^= 1;
    ASSERT_OK(cc_policy_expect(f->policy, CC_FIELD_CHIP, ppid, sizeof ppid, &err));
    expect_reject(f, "policy", CC_CHECK_CHIP, "");
    ppid[15] ^= 1;
    ASSERT_OK(cc_policy_expect(f->policy, CC_FIELD_CHIP, ppid, sizeof ppid, &err));
    expect_accept(f);
}

static void the_evaluation_floor_holds_for_both_documents(void **state) {
    fixture *f = *state;
    static const char *const documents[] = {"tcbInfo", "enclaveIdentity"};
    cc_sim_tdx_publication older = {.evaluation_number = 999, .issued_at = ISSUED};
    use_policy(f, "{\"version\": 1, \"tdx\": {\"min_evaluation_number\": 1000}}");
    for (size_t i = 0; i < CC_COUNT(documents); i++) {
        keep_collateral(f);
        expect_accept(f);
        set_collateral(f, documents[i], published(f->sim, &older, documents[i]));
        expect_reject(f, "tcb", CC_CHECK_TCB, "evaluation 1000 or later, found 999");
    }
}

static void the_shipped_floor_warns_or_refuses(void **state) {
    fixture *f = *state;
    f->publication.evaluation_number = 19;
    expect_accept(f);
    assert_true(has_warning(f, "evaluation 19"));
    cc_policy_enforce_floors(f->policy);
    expect_reject(f, "tcb", CC_CHECK_TCB, "evaluation 19");
    f->at = f->publication.issued_at = ISSUED - 365 * DAY_S; /* Before the floor was raised. */
    expect_accept(f);
}

static void svns_can_have_floors(void **state) {
    fixture *f = *state;
    f->policy->tdx.min_tee_tcb_svn[2] = CURRENT + 1;
    expect_reject(f, "tcb", CC_CHECK_TCB, "byte 2 to be at least 9, found 8");
    f->body.tee_tcb_svn[2] = CURRENT + 1;
    expect_accept(f);
}

static void a_waiver_covers_only_a_known_old_tcb(void **state) {
    fixture *f = *state;
    f->policy->waiver.present = true;
    f->policy->waiver.expires = f->at + DAY_S;
    f->publication.qe_status = "Revoked";
    expect_reject(f, "tcb", CC_CHECK_TCB, "Revoked");
    f->publication.qe_status = NULL;
    f->platform.qe_svn = CURRENT - 2;
    expect_reject(f, "tcb", CC_CHECK_TCB, "meets none");
    f->platform = (cc_sim_tdx_platform){.out_of_date = true};
    expect_accept(f);
    assert_true(has_warning(f, "OutOfDate"));
    f->policy->tdx.min_evaluation_number = CC_SIM_TDX_EVALUATION_NUMBER + 1;
    expect_reject(f, "tcb", CC_CHECK_TCB, "or later");
    f->policy->tdx.min_evaluation_number = 0;
    f->policy->tdx.min_tee_tcb_svn[2] = CURRENT + 1;
    expect_reject(f, "tcb", CC_CHECK_TCB, "at least");
    f->policy->tdx.min_tee_tcb_svn[2] = 0;
    f->at += 2 * DAY_S;
    expect_reject(f, "tcb", CC_CHECK_TCB, "OutOfDate");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TDX_TEST(debug_and_profiling_are_refused),
        TDX_TEST(another_kind_may_be_required),
        TDX_TEST(migration_is_refused),
        TDX_TEST(other_attributes_warn_unless_the_policy_rules),
        TDX_TEST(a_service_td_can_be_refused),
        TDX_TEST(each_field_is_compared),
        TDX_TEST(machines_can_be_listed),
        TDX_TEST(the_evaluation_floor_holds_for_both_documents),
        TDX_TEST(the_shipped_floor_warns_or_refuses),
        TDX_TEST(svns_can_have_floors),
        TDX_TEST(a_waiver_covers_only_a_known_old_tcb),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
