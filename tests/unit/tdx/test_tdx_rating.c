/* TCB levels, status merging, relaunch advice and advisories. */
#include "attestation/tdx/tdx_tcb.h"
#include "tests/unit/tdx/fixture.h"

#define UP "UpToDate"
#define OLD "OutOfDate"
#define SW "SWHardeningNeeded"
#define CONFIG "ConfigurationNeeded"
#define CONFIG_SW "ConfigurationAndSWHardeningNeeded"
#define OLD_CONFIG "OutOfDateConfigurationNeeded"
#define REVOKED "Revoked"
#define RELAUNCH "TDRelaunchAdvised"
#define RELAUNCH_CONFIG "TDRelaunchAdvisedConfigurationNeeded"

static const char *const allowable[] = {OLD,        SW,       CONFIG,         CONFIG_SW,
                                        OLD_CONFIG, RELAUNCH, RELAUNCH_CONFIG};

static void allow_all_but(fixture *f, const char *status) {
    cc_error err;
    use_policy(f, "{\"version\": 1}");
    for (size_t i = 0; i < CC_COUNT(allowable); i++) {
        if (strcmp(allowable[i], status) != 0) {
            ASSERT_OK(cc_policy_allow_tcb_status(f->policy, allowable[i], &err));
        }
    }
}

/* A status but UpToDate passes only if that very status is allowed. */
static void expect_status(fixture *f, const char *status) {
    allow_all_but(f, status);
    if (strcmp(status, UP) == 0) {
        expect_accept(f);
    } else {
        expect_reject(f, "tcb", CC_CHECK_TCB, status);
    }
    assert_string_equal(cc_verdict_claim(f->verdict, "tcb_status"), status);
    if (strcmp(status, UP) != 0 && strcmp(status, REVOKED) != 0) {
        allow_all_but(f, "");
        expect_accept(f);
        assert_true(has_warning(f, status));
    }
}

static void expect_no_level(fixture *f, const char *text) {
    allow_all_but(f, "");
    expect_reject(f, "tcb", CC_CHECK_TCB, text);
    expect_claim(f, "tcb_status", "null");
    expect_claim(f, "advisory_ids", "[]");
}

static void statuses_merge(void **state) {
    static const struct {
        const char *platform, *with_old_part;
    } rows[] = {
        {UP, OLD},
        {SW, OLD},
        {CONFIG, OLD_CONFIG},
        {CONFIG_SW, OLD_CONFIG},
        {OLD, OLD},
        {OLD_CONFIG, OLD_CONFIG},
        {REVOKED, REVOKED},
    };
    fixture *f = *state;
    const char **parts[] = {&f->publication.module_status, &f->publication.qe_status};
    for (size_t i = 0; i < CC_COUNT(rows); i++) {
        f->publication.platform_status = rows[i].platform;
        expect_status(f, rows[i].platform);
        for (size_t part = 0; part < CC_COUNT(parts); part++) {
            *parts[part] = OLD;
            expect_status(f, rows[i].with_old_part);
            *parts[part] = REVOKED;
            expect_status(f, REVOKED);
            *parts[part] = NULL;
        }
    }
}

static void unknown_statuses_are_refused(void **state) {
    fixture *f = *state;
    f->publication.platform_status = "Splendid";
    expect_no_level(f, "platform has the unknown TCB status \"Splendid\"");
    f->publication.platform_status = RELAUNCH;
    expect_no_level(f, "platform has the unknown TCB status");
    f->publication.platform_status = NULL;
    f->publication.module_status = SW;
    expect_no_level(f, "TDX module has the unknown TCB status");
    f->publication.module_status = NULL;
    f->publication.qe_status = OLD_CONFIG;
    expect_no_level(f, "quoting enclave has the unknown TCB status");
}

static void each_svn_selects_a_level(void **state) {
    fixture *f = *state;
    f->platform = (cc_sim_tdx_platform){.pce_svn = CURRENT, .qe_svn = CURRENT};
    const struct {
        uint8_t *svn;
        const char *advisories, *too_low;
    } rows[] = {
        {&f->platform.pce_svn, "[\"SIM-SA-ALL\",\"SIM-SA-PLATFORM\"]", "PCESVN is 6"},
        {&f->body.tee_tcb_svn[2], "[\"SIM-SA-ALL\",\"SIM-SA-PLATFORM\"]", "byte 2 is 6"},
        {&f->body.tee_tcb_svn[0], "[\"SIM-SA-ALL\",\"SIM-SA-MODULE\"]", "TDX module meets none"},
        {&f->platform.qe_svn, "[\"SIM-SA-ALL\",\"SIM-SA-QE\"]", "quoting enclave meets none"},
    };
    for (size_t i = 0; i < CC_COUNT(rows); i++) {
        *rows[i].svn = CURRENT - 1;
        expect_status(f, OLD);
        expect_claim(f, "advisory_ids", rows[i].advisories);
        expect_claim(f, "tcb_date", "\"2020-01-01T00:00:00Z\"");
        *rows[i].svn = CURRENT - 2;
        expect_no_level(f, rows[i].too_low);
        *rows[i].svn = 200; /* Two bytes in DER. */
        expect_status(f, UP);
        expect_claim(f, "tcb_date", "\"2020-02-01T00:00:00Z\"");
    }
}

static void advisories_are_a_sorted_union(void **state) {
    fixture *f = *state;
    f->platform = (cc_sim_tdx_platform){.out_of_date = true, .qe_svn = CURRENT - 1};
    f->body.tee_tcb_svn[CC_TDX_MODULE_SVN] = CURRENT - 1;
    expect_status(f, OLD);
    expect_claim(f, "advisory_ids",
                 "[\"SIM-SA-ALL\",\"SIM-SA-MODULE\",\"SIM-SA-PLATFORM\",\"SIM-SA-QE\"]");
}

static void module_version_0_is_rated_with_the_platform(void **state) {
    fixture *f = *state;
    f->publication.module_status = REVOKED;
    f->body.tee_tcb_svn[CC_TDX_MODULE_MAJOR] = 0;
    expect_status(f, UP);
    f->body.tee_tcb_svn[CC_TDX_MODULE_SVN] = CURRENT - 1;
    expect_status(f, OLD);
    expect_claim(f, "advisory_ids", "[\"SIM-SA-ALL\",\"SIM-SA-PLATFORM\"]");
}

static void foreign_modules_are_refused(void **state) {
    fixture *f = *state;
    for (uint8_t major = 0; major <= 1; major++) {
        f->body = cc_sim_tdx_default_body();
        f->body.tee_tcb_svn[CC_TDX_MODULE_MAJOR] = major;
        f->body.seam_attributes = 1;
        expect_no_level(f, "SEAMATTRIBUTES");
        f->body.mr_signer_seam[47] = 1;
        expect_no_level(f, "MRSIGNERSEAM");
    }
    f->body.tee_tcb_svn[CC_TDX_MODULE_MAJOR] = 0x1a;
    expect_no_level(f, "does not list the TDX module TDX_1A");
}

static void relaunch_is_advised(void **state) {
    fixture *f = *state;
    for (cc_tdx_body_type type = CC_TDX_BODY_1_5; type <= CC_TDX_BODY_1_5_EXTENDED; type++) {
        f->body = cc_sim_tdx_default_body();
        f->body.type = type;
        f->publication = (cc_sim_tdx_publication){.issued_at = ISSUED};
        f->body.tee_tcb_svn[CC_TDX_MODULE_SVN] = CURRENT - 1;
        expect_status(f, RELAUNCH);
        f->publication.platform_status = CONFIG_SW;
        expect_status(f, RELAUNCH_CONFIG);
        f->publication.platform_status = NULL;
        f->publication.module_status = REVOKED; /* Of the module that runs now. */
        expect_status(f, REVOKED);
        f->publication.module_status = NULL;
        f->body.tee_tcb_svn2[CC_TDX_MODULE_SVN] = CURRENT - 1;
        expect_status(f, OLD);
        f->body.tee_tcb_svn2[CC_TDX_MODULE_SVN] = CURRENT - 2;
        expect_no_level(f, "TEE_TCB_SVN_2");
    }
}

static void quoting_enclave_must_match(void **state) {
    fixture *f = *state;
    f->platform.foreign_qe = true;
    expect_reject(f, "tcb", "qe-identity", "MRSIGNER");
    assert_null(cc_verdict_claim(f->verdict, "mr_td"));

    cc_error err;
    const cc_tdx_qe_identity identity = {
        .expected = {.attributes = {0x11}, .product_id = 2},
        .misc_select_mask = {0xff},
        .attributes_mask = {0xfb},
    };
    cc_tdx_qe_report qe = {.misc_select = {0, 1}, .attributes = {0x15, 1}, .product_id = 2};
    ASSERT_OK(cc_tdx_check_qe(&identity, &qe, &err));
    qe.misc_select[0] = 1;
    ASSERT_FAILS(cc_tdx_check_qe(&identity, &qe, &err), CC_ERR_UNTRUSTED, "MISCSELECT");
    qe.attributes[0] |= 2; /* A debug enclave. */
    ASSERT_FAILS(cc_tdx_check_qe(&identity, &qe, &err), CC_ERR_UNTRUSTED, "ATTRIBUTES");
    qe.product_id = 1;
    ASSERT_FAILS(cc_tdx_check_qe(&identity, &qe, &err), CC_ERR_UNTRUSTED, "ISVPRODID");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TDX_TEST(statuses_merge),
        TDX_TEST(unknown_statuses_are_refused),
        TDX_TEST(each_svn_selects_a_level),
        TDX_TEST(advisories_are_a_sorted_union),
        TDX_TEST(module_version_0_is_rated_with_the_platform),
        TDX_TEST(foreign_modules_are_refused),
        TDX_TEST(relaunch_is_advised),
        TDX_TEST(quoting_enclave_must_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
