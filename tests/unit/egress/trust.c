#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/file.h"
#include "guest-init/network/trust.h"

#define PEM(name) "-----BEGIN CERTIFICATE-----\n" name "\n-----END CERTIFICATE-----\n"
#define RED_HAT "/etc/pki/tls/certs/ca-bundle.crt"

/* The workload's root is `folder`/root. */
typedef struct {
    char folder[32];
    int root;
    cc_buffer text;
} fixture;

static cc_path in_root(const fixture *self, const char *path) {
    cc_error err;
    cc_path out;
    ASSERT_OK(cc_path_format(&out, &err, "%s/root%s", self->folder, path));
    return out;
}

static void put(const fixture *self, const char *path, const char *text) {
    cc_error err;
    cc_path parent = in_root(self, path);
    *strrchr(parent.text, '/') = '\0';
    ASSERT_OK(cc_folder_make(parent.text, 0755, &err) &&
              cc_file_replace(in_root(self, path).text, cc_bytes_of_text(text), 0644, &err));
}

static const char *get(fixture *self, const char *path) {
    cc_error err;
    cc_buffer_drop(&self->text);
    ASSERT_OK(cc_file_read(in_root(self, path).text, 4096, &self->text, &err));
    return cc_buffer_text(&self->text);
}

static bool install(const fixture *self, const char *ca) {
    cc_error err;
    bool has_roots = false;
    ASSERT_OK(cc_trust_install(self->root, cc_bytes_of_text(ca), &has_roots, &err));
    return has_roots;
}

static int set_up(void **state) {
    fixture *self = *state = calloc(1, sizeof *self);
    *self = (fixture){.folder = "/tmp/cc-trust-XXXXXX"};
    assert_non_null(mkdtemp(self->folder));
    put(self, "/etc/hosts", "10.0.0.1 own");
    self->root = open(in_root(self, "").text, O_PATH | O_CLOEXEC);
    return 0;
}

static int tear_down(void **state) {
    cc_error err;
    CC_AUTO_FREE fixture *self = *state;
    cc_close(&self->root);
    cc_buffer_drop(&self->text);
    return cc_folder_remove(self->folder, &err) ? 0 : 1;
}

static void a_templates_ca_is_replaced_and_the_roots_stay(void **state) {
    cc_error err;
    put(*state, RED_HAT, PEM("public"));
    ASSERT_OK(cc_trust_prepare(((fixture *)*state)->root, &err));
    assert_true(install(*state, PEM("template")));
    ASSERT_OK(cc_trust_add_roots(((fixture *)*state)->root, cc_bytes_of_text(PEM("later")), &err));
    assert_true(install(*state, PEM("own")));
    const char *files[] = {RED_HAT, CC_TRUST_BUNDLE, CC_TRUST_CA};
    for (size_t i = 0; i < CC_COUNT(files); i++) {
        assert_non_null(strstr(get(*state, files[i]), PEM("own")));
        assert_null(strstr(get(*state, files[i]), "template"));
    }
    assert_non_null(strstr(get(*state, CC_TRUST_BUNDLE), PEM("public") PEM("later")));
    assert_string_equal(get(*state, "/etc/hosts"), "10.0.0.1 own\n127.0.1.1 sandbox\n");
}

static void an_image_without_roots_says_so(void **state) {
    cc_error err;
    ASSERT_OK(cc_trust_prepare(((fixture *)*state)->root, &err));
    assert_false(install(*state, PEM("first")));
    assert_false(install(*state, PEM("second")));
}

static void links_and_pipes_lead_nowhere(void **state) {
    fixture *self = *state;
    cc_error err;
    put(self, "/../outside", "untouched");
    put(self, "/etc/ssl/certs/other", "");
    assert_int_equal(symlink("../../outside", in_root(self, "/etc/resolv.conf").text), 0);
    assert_int_equal(
        symlink(in_root(self, "/../outside").text, in_root(self, CC_TRUST_BUNDLE).text), 0);
    assert_int_equal(symlink("..", in_root(self, "/usr").text), 0);
    assert_int_equal(mkfifo(in_root(self, "/etc/ssl/ca-bundle.pem").text, 0644), 0);
    ASSERT_OK(cc_trust_prepare(self->root, &err));
    (void)install(self, PEM("own"));
    assert_string_equal(get(self, "/../outside"), "untouched");
    assert_int_equal(access(in_root(self, "/../local").text, F_OK), -1);
    assert_non_null(strstr(get(self, "/etc/resolv.conf"), "nameserver"));
    assert_non_null(strstr(get(self, CC_TRUST_BUNDLE), PEM("own")));
}

static void a_link_does_not_lead_around_path_rules(void **state) {
    fixture *self = *state;
    cc_error err;
    bool has_roots = false;
    put(self, "/opt/file", "untouched");
    ASSERT_OK(cc_trust_prepare(self->root, &err));
    assert_int_equal(symlink("/opt/file", in_root(self, "/etc/ssl/ca-bundle.pem").text), 0);
    (void)install(self, PEM("own"));
    assert_string_equal(get(self, "/opt/file"), "untouched");

    cc_path folder = in_root(self, "/usr/local/share/ca-certificates");
    ASSERT_OK(cc_folder_remove(folder.text, &err));
    assert_int_equal(symlink("/opt", folder.text), 0);
    ASSERT_FAILS(cc_trust_install(self->root, cc_bytes_of_text(PEM("own")), &has_roots, &err),
                 CC_ERR_SYSTEM, "astray");
    assert_int_equal(access(in_root(self, "/opt/cc-sandbox.crt").text, F_OK), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_templates_ca_is_replaced_and_the_roots_stay, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_image_without_roots_says_so, set_up, tear_down),
        cmocka_unit_test_setup_teardown(links_and_pipes_lead_nowhere, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_link_does_not_lead_around_path_rules, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
