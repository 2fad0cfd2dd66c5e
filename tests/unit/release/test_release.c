/* Releases as the broker uses them, and as simulated evidence is matched to them. The measurements
 * themselves are tested through cc-verify, in tests/e2e/test_measure.py. */
#include "tests/unit/unit.h"

#include "attestation/core/verifier.h"
#include "attestation/measure/ovmf.h"
#include "attestation/release/identify.h"
#include "attestation/release/release.h"
#include "attestation/simulator/sim_tdx.h"
#include "attestation/simulator/snp.h"
#include "common/text.h"

typedef struct {
    cc_path folder;
    cc_release *release;
    cc_release_set set;
} fixture;

static void write_file(const fixture *f, const char *name, cc_bytes contents) {
    cc_error err;
    cc_path path;
    ASSERT_OK(cc_path_format(&path, &err, "%s/%s", f->folder.text, name));
    ASSERT_OK(cc_file_replace(path.text, contents, 0600, &err));
}

static int set_up(void **state) {
    cc_error err;
    fixture *f = calloc(1, sizeof *f);
    assert_non_null(f);
    ASSERT_OK(cc_path_format(&f->folder, &err, "/tmp/cc-release-XXXXXX"));
    assert_non_null(mkdtemp(f->folder.text));

    /* A PE32+ file that is all header: its optional header is 112 bytes at 0x58. */
    uint8_t kernel[256] = {'M', 'Z', [0x3C] = 0x40, [0x40] = 'P', 'E', [0x54] = 112};
    cc_store_le(kernel + 0x58, 2, 0x20B);
    cc_store_le(kernel + 0x58 + 60, 4, sizeof kernel);
    write_file(f, "kernel", cc_bytes_of_text("never measured without firmware"));
    write_file(f, "kernel-sim", CC_BYTES_OF(kernel));
    write_file(f, "initramfs", cc_bytes_of_text("abc"));

    CC_AUTO(cc_manifest) *manifest = NULL;
    ASSERT_OK(cc_release_write(f->folder.text, "first", "quiet", (cc_bytes){0}, &manifest, &err));
    ASSERT_OK(cc_release_load(f->folder.text, &f->release, &err));
    const char *path = f->folder.text;
    ASSERT_OK(cc_release_set_load(&path, 1, &f->set, &err));
    *state = f;
    return 0;
}

static int tear_down(void **state) {
    cc_error err;
    fixture *f = *state;
    cc_release_free(f->release);
    cc_release_set_drop(&f->set);
    ASSERT_OK(cc_folder_remove(f->folder.text, &err));
    free(f);
    return 0;
}

static void gives_the_files_of_a_tee(void **state) {
    const fixture *f = *state;
    cc_error err;
    cc_release_guest guest;
    char hex[CC_HEX_SIZE(CC_RELEASE_DIGEST_SIZE)];
    ASSERT_OK(cc_release_guest_for(f->release, CC_TEE_SIM_TDX, &guest, &err));
    assert_string_equal(strrchr(guest.firmware.path.text, '/'), "/firmware-sim-tdx");
    assert_string_equal(strrchr(guest.kernel.path.text, '/'), "/kernel-sim");
    assert_string_equal(guest.cmdline, "quiet");
    assert_int_equal(guest.firmware.size, CC_PAGE_SIZE);
    assert_string_equal(cc_hex_encode(CC_BYTES_OF(guest.initramfs.sha256), hex),
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    ASSERT_FAILS(cc_release_guest_for(f->release, CC_TEE_SNP, &guest, &err), CC_ERR_NOT_FOUND,
                 "no firmware for snp");
}

static void refuses_a_file_that_changed_after_loading(void **state) {
    const fixture *f = *state;
    cc_error err;
    cc_registers registers;
    ASSERT_OK(cc_release_measure(f->release, CC_TEE_SIM, 1, &registers, &err));
    write_file(f, "initramfs", cc_bytes_of_text("abd"));
    ASSERT_FAILS(cc_release_measure(f->release, CC_TEE_SIM, 1, &registers, &err), CC_ERR_UNTRUSTED,
                 "initramfs is not the file of release first");
}

static void bounds_the_vcpu_count(void **state) {
    const fixture *f = *state;
    cc_error err;
    cc_registers out;
    const cc_boot boot = {.cmdline = ""};
    ASSERT_FAILS(cc_release_measure(f->release, CC_TEE_SIM, 0, &out, &err), CC_ERR_LIMIT,
                 "1 to 64");
    ASSERT_FAILS(cc_release_measure(f->release, CC_TEE_SIM, 65, &out, &err), CC_ERR_LIMIT,
                 "1 to 64");
    ASSERT_FAILS(cc_measure(CC_TEE_SNP, &boot, 0, &out, &err), CC_ERR_LIMIT, "1 to 512");
}

static void simulated_rtmr0_is_as_documented(void **state) {
    (void)state;
    cc_error err;
    uint8_t rtmr0[CC_REGISTER_SIZE];
    char hex[CC_HEX_SIZE(CC_REGISTER_SIZE)];
    ASSERT_OK(cc_measure_simulated_rtmr0(2, 512, rtmr0, &err));
    assert_string_equal(cc_hex_encode(CC_BYTES_OF(rtmr0), hex), /* From Python's hashlib. */
                        "79d331d09ca839120c6127a92af07a12e2d1f626b21987c6"
                        "f500cadbd5054e62e3645e37ba6ed799da455d3af7845553");
}

/* Returns the verdict, whatever it is. */
static cc_verdict *judge(const fixture *f, const cc_buffer *evidence, const cc_buffer *root,
                         const cc_buffer *collateral) {
    cc_error err;
    CC_AUTO(cc_verifier) *verifier = NULL;
    CC_AUTO(cc_request) *request = NULL;
    CC_AUTO(cc_policy) *policy = NULL;
    ASSERT_OK(cc_verifier_new(&verifier, &err) && cc_policy_new(&policy, &err) &&
              cc_verifier_add_root(verifier, root->data, root->len, &err) &&
              cc_request_new(evidence->data, evidence->len, &request, &err));
    ASSERT_OK(collateral == NULL ||
              cc_request_add_collateral(request, collateral->data, collateral->len, &err));
    cc_verdict *verdict = NULL;
    bool accepted =
        cc_release_set_verify(&f->set, verifier, request, policy, time(NULL), &verdict, &err);
    assert_non_null(verdict);
    assert_int_equal(accepted, cc_verdict_accepted(verdict));
    return verdict;
}

static void names_the_release_and_shape_of_an_snp_guest(void **state) {
    fixture *f = *state;
    cc_error err;
    cc_registers registers;
    CC_AUTO(cc_sim_snp) *sim = NULL;
    CC_AUTO(cc_buffer) evidence = {0};
    CC_AUTO(cc_buffer) root = {0};
    ASSERT_OK(cc_sim_snp_open(getenv("CC_TEST_KEYS"), CC_SNP_MILAN, &sim, &err));
    ASSERT_OK(cc_release_measure(f->release, CC_TEE_SIM, 3, &registers, &err));
    cc_snp_report report = cc_sim_snp_report(sim);
    memcpy(report.measurement, registers.measurement, CC_REGISTER_SIZE);
    ASSERT_OK(cc_sim_snp_sign(sim, &report, &evidence, &err) &&
              cc_sim_snp_table(sim, &report, false, &evidence, &err) &&
              cc_sim_snp_root(sim, &root, &err));

    CC_AUTO(cc_verdict) *accept = judge(f, &evidence, &root, NULL);
    assert_true(cc_verdict_accepted(accept));
    assert_string_equal(cc_verdict_claim(accept, "release"), "first");
    assert_string_equal(cc_verdict_claim(accept, "release_tee"), "sim");
    CC_AUTO_FREE char *json = NULL;
    ASSERT_OK(cc_verdict_json(accept, &json, &err));
    assert_non_null(strstr(json, "with 3 vCPUs"));

    /* The same digest, listed for hardware, does not vouch for simulated evidence. */
    cc_manifest *manifest = f->set.items[0];
    manifest->files[cc_release_firmware_role(CC_TEE_SNP)].size = CC_PAGE_SIZE;
    manifest->registers[CC_TEE_SNP][2] = registers;
    manifest->registers[CC_TEE_SIM][2].measurement[47] ^= 1;
    CC_AUTO(cc_verdict) *reject = judge(f, &evidence, &root, NULL);
    assert_string_equal(cc_verdict_failed_check(reject), CC_CHECK_RELEASE);
}

static cc_verdict *judge_td(const fixture *f, const cc_tdx_body *body) {
    cc_error err;
    CC_AUTO(cc_sim_tdx) *sim = NULL;
    CC_AUTO(cc_buffer) quote = {0};
    CC_AUTO(cc_buffer) root = {0};
    CC_AUTO(cc_buffer) collateral = {0};
    ASSERT_OK(
        cc_sim_tdx_open(NULL, &sim, &err) && cc_sim_tdx_quote(sim, NULL, body, &quote, &err) &&
        cc_sim_tdx_root(sim, &root, &err) && cc_sim_tdx_collateral(sim, NULL, &collateral, &err));
    return judge(f, &quote, &root, &collateral);
}

static void names_the_release_of_a_td_whose_every_register_matches(void **state) {
    const fixture *f = *state;
    cc_error err;
    cc_registers registers;
    ASSERT_OK(cc_release_measure(f->release, CC_TEE_SIM_TDX, 1, &registers, &err));
    cc_tdx_body body = cc_sim_tdx_default_body();
    memcpy(body.mr_td, registers.measurement, CC_REGISTER_SIZE);
    memcpy(body.rtmr[1], registers.rtmr1, CC_REGISTER_SIZE);
    memcpy(body.rtmr[2], registers.rtmr2, CC_REGISTER_SIZE);
    CC_AUTO(cc_verdict) *accept = judge_td(f, &body);
    assert_true(cc_verdict_accepted(accept));
    assert_string_equal(cc_verdict_claim(accept, "release_tee"), "sim-tdx");

    uint8_t *const changes[] = {body.mr_td, body.rtmr[1], body.rtmr[2], body.rtmr[3]};
    const char *const named[] = {"(MRTD)", "(RTMR1)", "(RTMR2)", "rtmr3 is"};
    for (size_t i = 0; i < CC_COUNT(changes); i++) {
        changes[i][0] ^= 1;
        CC_AUTO(cc_verdict) *reject = judge_td(f, &body);
        assert_false(cc_verdict_accepted(reject));
        assert_non_null(strstr(cc_verdict_message(reject), named[i]));
        changes[i][0] ^= 1;
    }
}

#define WITH_RELEASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_RELEASE(gives_the_files_of_a_tee),
        WITH_RELEASE(refuses_a_file_that_changed_after_loading),
        WITH_RELEASE(bounds_the_vcpu_count),
        cmocka_unit_test(simulated_rtmr0_is_as_documented),
        WITH_RELEASE(names_the_release_and_shape_of_an_snp_guest),
        WITH_RELEASE(names_the_release_of_a_td_whose_every_register_matches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
