#include "host/link/vm.h"

#include "tests/unit/unit.h"

#define HEX32 "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
#define FILE_OF(size) "{\"sha256\":\"" HEX32 "\",\"size\":" #size "}"

static const char base[] =
    "{\"tee\":\"sim\",\"accel\":\"auto\",\"vmm\":\"qemu\",\"cpus\":2,\"memory_mib\":256,"
    "\"scratch_mib\":0,"
    "\"host_data\":\"" HEX32 "\",\"debug\":false,\"cmdline\":\"quiet\",\"files\":{"
    "\"firmware\":" FILE_OF(1) ",\"kernel\":" FILE_OF(2) ",\"initramfs\":" FILE_OF(3) "}}";

static json_t *changed(const char *changes) {
    json_t *json = json_loads(base, 0, NULL);
    CC_AUTO(json_t) *update = json_loads(changes, 0, NULL);
    assert_int_equal(json_object_update_recursive(json, update), 0);
    return json;
}

static void every_field_survives_a_round_trip(void **state) {
    (void)state;
    static const char *const cases[] = {
        "{}",
        "{\"tee\":\"snp\",\"accel\":\"kvm\",\"vmm\":\"libvirt\",\"debug\":true}",
        "{\"tee\":\"tdx\",\"host_data\":\"" HEX32 "202122232425262728292a2b2c2d2e2f\"}",
        "{\"files\":{\"root\":" FILE_OF(68719476736) "}}",
        "{\"scratch_mib\":65536,\"files\":{\"tools\":" FILE_OF(4096) "}}",
        "{\"simulation\":{\"vmpl\":3,\"old_tcb\":true,\"revoked\":false,\"interfaces\":\"ioctl\","
        "\"throttle\":7,\"large_certificates\":true}}",
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        CC_AUTO(json_t) *json = changed(cases[i]);
        CC_AUTO(json_t) *again = NULL;
        cc_vm vm;
        cc_error err;
        ASSERT_OK(cc_vm_from_json(json, &vm, &err));
        ASSERT_OK(cc_vm_to_json(&vm, &again, &err));
        assert_true(json_equal(json, again));
    }
}

static void a_bad_description_names_its_fault(void **state) {
    (void)state;
    static const struct {
        const char *changes;
        const char *words;
    } cases[] = {
        {"{\"disk\":\"/etc/passwd\"}", "disk"},
        {"{\"files\":{\"swap\":" FILE_OF(512) "}}", "swap"},
        {"{\"files\":{\"kernel\":{\"path\":\"/boot\"}}}", "path"},
        {"{\"files\":{\"kernel\":{\"sha256\":\"../kernel\"}}}", "64 hex digits"},
        {"{\"files\":{\"kernel\":{\"size\":0}}}", "kernel size"},
        {"{\"files\":{\"kernel\":{\"size\":-1}}}", "kernel size"},
        {"{\"files\":{\"initramfs\":{\"size\":268435457}}}", "initramfs size"},
        {"{\"files\":{\"root\":" FILE_OF(513) "}}", "multiple of 512"},
        {"{\"files\":{\"tools\":" FILE_OF(513) "}}", "multiple of 512"},
        {"{\"scratch_mib\":65537}", "scratch disk"},
        {"{\"tee\":\"sgx\"}", "sim-tdx"},
        {"{\"accel\":\"hvf\"}", "auto, kvm, tcg"},
        {"{\"cpus\":0}", "from 1 to 255"},
        {"{\"cpus\":4294967297}", "out of range"},
        {"{\"cpus\":\"2\"}", "integer"},
        {"{\"memory_mib\":63}", "memory"},
        {"{\"cmdline\":\"a\\nb\"}", "byte 2"},
        {"{\"cmdline\":\"\\u00e9\"}", "byte 1"},
        {"{\"tee\":\"sim-tdx\"}", "96 hex digits"},
        {"{\"simulation\":{\"vmpl\":4}}", "VMPL"},
        {"{\"simulation\":{\"throttle\":1001}}", "throttle"},
        {"{\"simulation\":{\"typo\":true}}", "typo"},
        {"{\"tee\":\"snp\",\"simulation\":{\"old_tcb\":true}}", "need the TEE sim"},
        {"{\"tee\":\"snp\",\"accel\":\"tcg\"}", "needs the accelerator kvm"},
        {"{\"tee\":\"tdx\",\"debug\":true,"
         "\"host_data\":\"" HEX32 "202122232425262728292a2b2c2d2e2f\"}",
         "debuggable"},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        CC_AUTO(json_t) *json = changed(cases[i].changes);
        cc_vm vm;
        cc_error err = {0};
        if (cc_vm_from_json(json, &vm, &err) || strstr(err.message, cases[i].words) == NULL) {
            FAIL_TEST("%s: %s\n", cases[i].changes, err.message);
        }
    }
}

static void the_command_line_has_a_limit(void **state) {
    (void)state;
    char cmdline[CC_VM_CMDLINE_SIZE];
    memset(cmdline, 'x', sizeof cmdline);
    CC_AUTO(json_t) *json = changed("{}");
    cc_vm vm;
    cc_error err;
    json_object_set_new(json, "cmdline", json_stringn(cmdline, sizeof cmdline - 1));
    ASSERT_OK(cc_vm_from_json(json, &vm, &err));
    json_object_set_new(json, "cmdline", json_stringn(cmdline, sizeof cmdline));
    ASSERT_FAILS(cc_vm_from_json(json, &vm, &err), CC_ERR_USAGE, "command line length");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_survives_a_round_trip),
        cmocka_unit_test(a_bad_description_names_its_fault),
        cmocka_unit_test(the_command_line_has_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
