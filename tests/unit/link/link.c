/* The broker's end, against a launcher whose every answer is already waiting in the socket. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/file.h"
#include "common/frame.h"
#include "common/handoff.h"
#include "common/io.h"
#include "host/link/messages.h"
#include "tests/unit/unit.h"

#define PATIENCE_MS 60000
#define PROTECTIONS                                                                                \
    "\"protections\":{\"unprivileged\":true,\"seccomp\":true,\"landlock\":\"a\\u001b[2Jb\","       \
    "\"namespaces\":true,\"no-network\":true,\"cgroup\":true}"
#define STARTED_ON_HARDWARE "{\"accel\":\"kvm\"," PROTECTIONS "}"
#define STARTED_WITH(simulation) "{\"accel\":\"tcg\"," PROTECTIONS ",\"simulation\":" simulation "}"

typedef struct {
    int broker;
    int launcher;
    int files[CC_VM_ROOT];
    cc_path paths[CC_VM_ROOT];
    cc_vm vm;
    cc_link_started started;
} fixture;

static int set_up(void **state) {
    fixture *f = calloc(1, sizeof *f);
    f->vm = (cc_vm){.tee = CC_TEE_SNP, .cpus = 1, .memory_mib = 64};
    cc_error err;
    ASSERT_OK(cc_socket_pair(SOCK_STREAM, &f->broker, &f->launcher, &err));
    for (cc_vm_role role = 0; role < CC_VM_ROOT; role++) {
        f->files[role] = memfd_create("file", 0);
        ASSERT_OK(cc_io_write_all(f->files[role], cc_bytes_of_text(cc_vm_role_name(role)), CC_NEVER,
                                  &err));
        ASSERT_OK(cc_path_format(&f->paths[role], &err, "/proc/self/fd/%d", f->files[role]));
        ASSERT_OK(cc_vm_file_describe(f->paths[role].text, &f->vm.files[role], &err));
    }
    *state = f;
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    cc_close(&f->broker);
    cc_close(&f->launcher);
    for (cc_vm_role role = 0; role < CC_VM_ROOT; role++) {
        cc_close(&f->files[role]);
    }
    cc_link_started_drop(&f->started);
    free(f);
    return 0;
}

static void answer(const fixture *f, uint8_t type, cc_bytes payload) {
    cc_error err;
    ASSERT_OK(cc_frame_write(f->launcher, type, payload, CC_NEVER, &err));
}

static void answer_text(const fixture *f, uint8_t type, const char *text) {
    answer(f, type, cc_bytes_of_text(text));
}

static bool launch_within(fixture *f, int64_t timeout_ms, cc_error *err) {
    const char *paths[CC_VM_FILE_COUNT] = {f->paths[0].text, f->paths[1].text, f->paths[2].text};
    return cc_link_launch(f->broker, &f->vm, paths, cc_deadline_in(timeout_ms), &f->started, err);
}

static bool launch(fixture *f, cc_error *err) {
    return launch_within(f, PATIENCE_MS, err);
}

static void both_ends_agree_and_the_guests_bytes_are_left_unread(void **state) {
    fixture *f = *state;
    cc_error err;
    f->vm.tee = CC_TEE_SIM;
    CC_AUTO(cc_link_started) sent = {.accel = CC_ACCEL_TCG, .collateral_count = 1};
    sent.protections[CC_PROTECTION_SECCOMP].applied = true;
    cc_protection_set_unavailable(&sent.protections[CC_PROTECTION_CGROUP], "none here");
    ASSERT_OK(cc_buffer_printf(&sent.root, &err, "root"));
    ASSERT_OK(cc_buffer_append_zeros(&sent.collateral[0], 5, &err));
    answer(f, CC_LINK_NEED, CC_BYTES_OF(f->vm.files[CC_VM_KERNEL].sha256));
    ASSERT_OK(cc_link_write_started(f->launcher, &sent, CC_NEVER, &err));
    assert_int_equal(write(f->launcher, "guest", 5), 5);

    ASSERT_OK(launch(f, &err));
    assert_int_equal(f->started.accel, CC_ACCEL_TCG);
    assert_true(f->started.protections[CC_PROTECTION_SECCOMP].applied);
    assert_false(f->started.protections[CC_PROTECTION_CGROUP].applied);
    assert_string_equal(f->started.protections[CC_PROTECTION_CGROUP].reason, "none here");
    assert_string_equal(cc_buffer_text(&f->started.root), "root");
    assert_int_equal(f->started.collateral[0].len, 5);
    char text[8] = "";
    assert_int_equal(read(f->broker, text, sizeof text), 5);

    cc_vm received;
    CC_AUTO_CLOSE int sink = memfd_create("sink", 0);
    ASSERT_OK(cc_link_read_launch(f->launcher, CC_NEVER, &(cc_lease){0}, &received, &err));
    ASSERT_OK(cc_link_fetch_file(f->launcher, f->launcher, &received.files[CC_VM_KERNEL], sink,
                                 PATIENCE_MS, &err));
    assert_int_equal(pread(sink, text, sizeof text, 0), 6);
    assert_string_equal(text, "kernel");
}

static void a_launcher_gets_only_this_vms_files_and_each_once(void **state) {
    fixture *f = *state;
    cc_error err;
    answer(f, CC_LINK_NEED, CC_BYTES_OF(f->vm.files[CC_VM_ROOT].sha256));
    ASSERT_FAILS(launch(f, &err), CC_ERR_UNTRUSTED, "not this VM's");
    answer_text(f, CC_LINK_NEED, "");
    ASSERT_FAILS(launch(f, &err), CC_ERR_UNTRUSTED, "not this VM's");
    answer(f, CC_LINK_NEED, CC_BYTES_OF(f->vm.files[CC_VM_KERNEL].sha256));
    answer(f, CC_LINK_NEED, CC_BYTES_OF(f->vm.files[CC_VM_KERNEL].sha256));
    ASSERT_FAILS(launch(f, &err), CC_ERR_UNTRUSTED, "twice");
}

static void a_development_root_is_refused_for_hardware(void **state) {
    fixture *f = *state;
    cc_error err;
    answer_text(f, CC_LINK_STARTED, STARTED_WITH("{\"root\":\"AA==\",\"collateral\":[]}"));
    ASSERT_FAILS(launch(f, &err), CC_ERR_UNTRUSTED, "development root for a hardware TEE");
    assert_int_equal(f->started.root.len, 0);
    answer_text(f, CC_LINK_STARTED, STARTED_ON_HARDWARE);
    ASSERT_OK(launch(f, &err));
}

static void a_malformed_start_is_refused(void **state) {
    fixture *f = *state;
    f->vm.tee = CC_TEE_SIM;
    static const char *const cases[][2] = {
        {STARTED_ON_HARDWARE, "lacks the development root"},
        {STARTED_WITH("{\"root\":\"\",\"collateral\":[]}"), "empty"},
        {STARTED_WITH("{\"root\":\"AA==\",\"collateral\":[1,2,3,4,5,6,7,8,9,0,1,2,3,4,5,6,7]}"),
         "at most 16"},
        {"{\"accel\":\"auto\"," PROTECTIONS "}", "neither kvm nor tcg"},
        {"{\"accel\":\"kvm\",\"protections\":{}}", "whether unprivileged"},
        {"[", "not valid JSON"},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        cc_error err;
        answer_text(f, CC_LINK_STARTED, cases[i][0]);
        ASSERT_FAILS(launch(f, &err), CC_ERR_MALFORMED, cases[i][1]);
    }
}

static void the_launchers_text_is_cleaned(void **state) {
    fixture *f = *state;
    cc_error err;
    answer_text(f, CC_LINK_ERROR, "{\"message\":\"a\\u001b[2J\\nb %s\"}");
    ASSERT_FAILS(launch(f, &err), CC_ERR_UNAVAILABLE, "the launcher says: a?[2J?b %s");
    answer_text(f, CC_LINK_STARTED, STARTED_ON_HARDWARE);
    ASSERT_OK(launch(f, &err));
    assert_string_equal(f->started.protections[CC_PROTECTION_LANDLOCK].reason, "a?[2Jb");
}

static void a_refusal_arrives_even_if_the_launcher_has_gone(void **state) {
    fixture *f = *state;
    cc_error err;
    ASSERT_OK(cc_link_write_error(f->launcher, &(cc_error){CC_ERR_LIMIT, "full"}, CC_NEVER, &err));
    cc_close(&f->launcher);
    ASSERT_FAILS(launch(f, &err), CC_ERR_LIMIT, "the launcher says: full");
    ASSERT_FAILS(launch(f, &err), CC_ERR_UNAVAILABLE, "ended before it started");
}

static void silence_and_a_login_banner_are_explained(void **state) {
    fixture *f = *state;
    cc_error err;
    ASSERT_FAILS(launch_within(f, 1, &err), CC_ERR_TIMEOUT, "did not start the VM in time");
    answer_text(f, CC_LINK_DATA, "");
    ASSERT_FAILS(launch(f, &err), CC_ERR_MALFORMED, "not in the link protocol");
    assert_int_equal(write(f->launcher, "Welcome!\n", 9), 9);
    ASSERT_FAILS(launch(f, &err), CC_ERR_MALFORMED, "login script");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(both_ends_agree_and_the_guests_bytes_are_left_unread),
        TEST(a_launcher_gets_only_this_vms_files_and_each_once),
        TEST(a_development_root_is_refused_for_hardware),
        TEST(a_malformed_start_is_refused),
        TEST(the_launchers_text_is_cleaned),
        TEST(a_refusal_arrives_even_if_the_launcher_has_gone),
        TEST(silence_and_a_login_banner_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
