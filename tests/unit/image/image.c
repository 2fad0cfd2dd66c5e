/* What the end-to-end tests cannot reach without dialling out, or without a huge archive. */
#include <stdio.h>

#include "host/image/manifest.h"
#include "host/image/registry/challenge.h"
#include "host/image/registry/reference.h"
#include "host/image/unpack/tree.h"
#include "tests/unit/unit.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void references_follow_dockers_rules(void **state) {
    (void)state;
    static const struct {
        const char *text, *host, *repository, *tag;
        bool is_loopback;
    } cases[] = {
        {"debian", CC_DOCKER_HUB, "library/debian", "latest", false},
        {"docker.io/python:3.12-slim", CC_DOCKER_HUB, "library/python", "3.12-slim", false},
        {"team/app.v2:A_1", CC_DOCKER_HUB, "team/app.v2", "A_1", false},
        {"docker://r.example/a/b/c@" DIGEST, "r.example", "a/b/c", "latest", false},
        {"localhost/app", "localhost", "app", "latest", true},
        {"127.0.0.9:5000/app:1", "127.0.0.9:5000", "app", "1", true},
        {"[::1]:5000/app", "[::1]:5000", "app", "latest", true},
        {"127.0.0.1.example/app", "127.0.0.1.example", "app", "latest", false},
        {"localhost.example/app", "localhost.example", "app", "latest", false},
    };
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        cc_reference parsed;
        cc_error err;
        ASSERT_OK(cc_reference_parse(cases[i].text, &parsed, &err));
        assert_string_equal(parsed.host, cases[i].host);
        assert_string_equal(parsed.repository, cases[i].repository);
        assert_string_equal(parsed.tag, cases[i].tag);
        assert_string_equal(parsed.digest.text, strchr(cases[i].text, '@') ? DIGEST : "");
        assert_int_equal(cc_reference_is_loopback(&parsed), cases[i].is_loopback);
    }
}

static void references_cannot_steer_a_url(void **state) {
    (void)state;
    static const char *const cases[] = {"",
                                        "App",
                                        "a//b",
                                        "a/",
                                        "r.example/../x",
                                        "app:",
                                        "app:..",
                                        "app:1?x",
                                        "app@sha256:12",
                                        "r.example#/app",
                                        "https://r.example/app",
                                        "user:hunter2@r.example/app",
                                        "app\r\n"};
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        cc_reference parsed;
        cc_error err;
        ASSERT_FAILS(cc_reference_parse(cases[i], &parsed, &err), CC_ERR_USAGE, "[HOST/]");
        assert_null(strstr(err.message, "hunter2"));
    }
}

static void challenges(void **state) {
    (void)state;
    cc_registry_challenge read;
    cc_error err;
    ASSERT_OK(cc_registry_challenge_parse(
        "bearer scope=\"a:pull,push\", REALM=\"https://t/\\\"x\",service=s, Basic realm=\"no\"",
        &read, &err));
    assert_true(read.is_bearer);
    assert_string_equal(read.realm, "https://t/\"x");
    assert_string_equal(read.service, "s");
    ASSERT_OK(cc_registry_challenge_parse("Basic", &read, &err));
    assert_false(read.is_bearer);
    ASSERT_FAILS(cc_registry_challenge_parse("Bearer realm=\"x\\", &read, &err), CC_ERR_MALFORMED,
                 "malformed");
    ASSERT_FAILS(cc_registry_challenge_parse("Bearer", &read, &err), CC_ERR_MALFORMED, "where");
    ASSERT_FAILS(cc_registry_challenge_parse("", &read, &err), CC_ERR_MALFORMED, "neither");
}

static bool load_same(void *document, const cc_oci_descriptor *descriptor, json_t **out,
                      cc_error *err) {
    (void)descriptor;
    (void)err;
    *out = json_incref(document);
    return true;
}

static void manifests_have_limits(void **state) {
    (void)state;
    cc_oci_manifest manifest;
    cc_error err;
    CC_AUTO(json_t) *index = json_pack("{s:[{s:s,s:i}]}", "manifests", "digest", DIGEST, "size", 1);
    ASSERT_FAILS(cc_oci_find_manifest(index, NULL, load_same, index, &manifest, &err), CC_ERR_LIMIT,
                 "nested");
    CC_AUTO(json_t) *many = json_pack("{s:i,s:[]}", "schemaVersion", 2, "layers");
    for (int i = 0; i <= CC_OCI_LAYERS_MAX; i++) {
        assert_int_equal(json_array_append_new(json_object_get(many, "layers"), json_object()), 0);
    }
    ASSERT_FAILS(cc_oci_find_manifest(many, NULL, load_same, NULL, &manifest, &err), CC_ERR_LIMIT,
                 "over 256 layers");
}

static void a_tree_has_limits(void **state) {
    (void)state;
    CC_AUTO(cc_tree) *tree = NULL;
    cc_inode file = {.mode = S_IFREG};
    cc_error err;
    ASSERT_OK(cc_tree_new(&tree, &err));
    for (int i = 0; i < CC_TREE_MAX_NODES; i++) {
        ASSERT_OK(cc_tree_put(tree, "again", &file, &err));
    }
    ASSERT_FAILS(cc_tree_put(tree, "again", &file, &err), CC_ERR_LIMIT, "1000000 files");
    ASSERT_FAILS(cc_tree_allocate(tree, CC_TREE_MAX_MEMORY - 4096, &err) != NULL, CC_ERR_LIMIT,
                 "512 MiB");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references_follow_dockers_rules),
        cmocka_unit_test(references_cannot_steer_a_url),
        cmocka_unit_test(challenges),
        cmocka_unit_test(manifests_have_limits),
        cmocka_unit_test(a_tree_has_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
