#include "tests/unit/policy/scene.h"

const cc_subject agent = {.tenant = "t", .user = "u", .image = "base", .sandbox = "s"};

int set_up(void **state) {
    cc_error err;
    scene *self = *state = calloc(1, sizeof *self);
    assert_non_null(self);
    self->home = (cc_path){"/tmp/cc-policy-test-XXXXXX"};
    assert_non_null(mkdtemp(self->home.text));
    ASSERT_OK(cc_database_open(self->home.text, &self->database, &err));
    return 0;
}

int tear_down(void **state) {
    cc_error err;
    scene *self = *state;
    cc_database_free(self->database);
    ASSERT_OK(cc_folder_remove(self->home.text, &err));
    free(self);
    return 0;
}

bool read_policy(const char *text, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *written = json_of(text);
    return cc_policy_read(written, out, err);
}

void set(const scene *self, cc_layer layer, const char *text) {
    cc_error err;
    const char *const names[] = {"", agent.user, agent.image};
    CC_AUTO(json_t) *document = NULL;
    ASSERT_OK(read_policy(text, &document, &err));
    ASSERT_OK(cc_policy_put(self->database, &(cc_policy_key){agent.tenant, layer, names[layer]},
                            document, &err));
}

bool ask(const scene *self, bool at_create, bool by_operator, const char *text, cc_error *err) {
    CC_AUTO(json_t) *body = json_of(text);
    cc_policy_request request = {body, json_object_get(body, "internet"),
                                 json_object_get(body, "allow"), json_object_get(body, "tools"),
                                 by_operator};
    return (at_create ? cc_policy_admit : cc_policy_narrow)(self->database, &agent, &request, err);
}
