#include "tests/unit/tdx/fixture.h"

int fixture_setup(void **state) {
    cc_error err;
    fixture *f = calloc(1, sizeof *f);
    if (f == NULL) {
        return -1;
    }
    f->body = cc_sim_tdx_default_body();
    f->publication.issued_at = ISSUED;
    f->at = ISSUED + DAY_S;
    CC_AUTO(cc_buffer) root = {0};
    ASSERT_OK(cc_sim_tdx_open(NULL, &f->sim, &err));
    ASSERT_OK(cc_sim_tdx_root(f->sim, &root, &err));
    ASSERT_OK(cc_policy_new(&f->policy, &err));
    ASSERT_OK(cc_verifier_new(&f->verifier, &err));
    ASSERT_OK(cc_verifier_add_root(f->verifier, root.data, root.len, &err));
    *state = f;
    return 0;
}

int fixture_teardown(void **state) {
    fixture *f = *state;
    cc_verdict_free(f->verdict);
    cc_verifier_free(f->verifier);
    cc_policy_free(f->policy);
    cc_buffer_drop(&f->event_log);
    cc_buffer_drop(&f->collateral);
    cc_buffer_drop(&f->quote);
    cc_sim_tdx_free(f->sim);
    free(f);
    return 0;
}

void keep_quote(fixture *f) {
    cc_error err;
    cc_buffer_drop(&f->quote);
    ASSERT_OK(cc_sim_tdx_quote(f->sim, &f->platform, &f->body, &f->quote, &err));
}

void keep_collateral(fixture *f) {
    cc_error err;
    cc_buffer_drop(&f->collateral);
    ASSERT_OK(cc_sim_tdx_collateral(f->sim, &f->publication, &f->collateral, &err));
}

void set_collateral(fixture *f, const char *key, json_t *value) {
    cc_error err;
    CC_AUTO(json_t) *bundle = NULL;
    ASSERT_OK(cc_json_parse(cc_buffer_bytes(&f->collateral), "bundle", &bundle, &err));
    assert_int_equal(
        value == NULL ? json_object_del(bundle, key) : json_object_set_new(bundle, key, value), 0);
    cc_buffer_drop(&f->collateral);
    ASSERT_OK(cc_json_dump(bundle, 0, &f->collateral, &err));
}

json_t *published(const cc_sim_tdx *sim, const cc_sim_tdx_publication *publication,
                  const char *key) {
    cc_error err;
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(json_t) *bundle = NULL;
    ASSERT_OK(cc_sim_tdx_collateral(sim, publication, &text, &err));
    ASSERT_OK(cc_json_parse(cc_buffer_bytes(&text), "bundle", &bundle, &err));
    assert_non_null(json_object_get(bundle, key));
    return json_incref(json_object_get(bundle, key));
}

void use_policy(fixture *f, const char *json) {
    cc_error err;
    cc_policy_free(f->policy);
    ASSERT_OK(cc_policy_new(&f->policy, &err));
    ASSERT_OK(cc_policy_read_json(f->policy, json, strlen(json), &err));
}

static cc_request *make_request(const fixture *f) {
    cc_error err;
    fixture copy = *f;
    copy.quote = copy.collateral = (cc_buffer){0};
    keep_quote(&copy);
    keep_collateral(&copy);
    const cc_buffer *quote = f->quote.len > 0 ? &f->quote : &copy.quote;
    const cc_buffer *collateral = f->collateral.len > 0 ? &f->collateral : &copy.collateral;
    cc_request *request = NULL;
    ASSERT_OK(cc_request_new(quote->data, quote->len, &request, &err));
    ASSERT_OK(cc_request_add_collateral(request, collateral->data, collateral->len, &err));
    if (f->event_log.len > 0) {
        ASSERT_OK(cc_request_add_part(request, CC_PART_EVENT_LOG, f->event_log.data,
                                      f->event_log.len, &err));
    }
    cc_buffer_drop(&copy.quote);
    cc_buffer_drop(&copy.collateral);
    return request;
}

static bool judge(fixture *f, cc_error *err) {
    CC_AUTO(cc_request) *request = make_request(f);
    cc_verdict_free(CC_MOVE(f->verdict));
    return cc_verify(f->verifier, request, f->policy, f->at, &f->verdict, err);
}

void expect_accept(fixture *f) {
    cc_error err;
    ASSERT_OK(judge(f, &err));
    assert_true(cc_verdict_accepted(f->verdict));
    assert_true(cc_verdict_simulated(f->verdict));
}

void expect_reject(fixture *f, const char *reason, const char *check, const char *text) {
    cc_error err;
    if (judge(f, &err)) {
        FAIL_TEST("accepted; expected %s: %s\n", reason, text);
    }
    if (f->verdict == NULL || strcmp(cc_verdict_reason(f->verdict), reason) != 0 ||
        strstr(cc_verdict_message(f->verdict), text) == NULL) {
        FAIL_TEST("expected %s: %s\nfound: %s\n", reason, text, err.message);
    }
    assert_string_equal(cc_verdict_failed_check(f->verdict), check);
}

void expect_claim(const fixture *f, const char *name, const char *json) {
    cc_error err;
    CC_AUTO_FREE char *text = NULL;
    CC_AUTO(json_t) *verdict = NULL;
    CC_AUTO(cc_buffer) found = {0};
    ASSERT_OK(cc_verdict_json(f->verdict, &text, &err));
    ASSERT_OK(cc_json_parse(cc_bytes_of_text(text), "verdict", &verdict, &err));
    ASSERT_OK(cc_json_dump(json_object_get(json_object_get(verdict, "claims"), name),
                           JSON_COMPACT | JSON_ENCODE_ANY, &found, &err));
    assert_string_equal(cc_buffer_text(&found), json);
}

bool has_warning(const fixture *f, const char *text) {
    const char *warning = NULL;
    for (size_t i = 0; (warning = cc_verdict_warning(f->verdict, i)) != NULL; i++) {
        if (strstr(warning, text) != NULL) {
            return true;
        }
    }
    return false;
}
