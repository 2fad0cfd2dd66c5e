/* A database of policies, and one agent. */
#ifndef CC_TESTS_UNIT_POLICY_SCENE_H
#define CC_TESTS_UNIT_POLICY_SCENE_H

#include "common/file.h"
#include "host/broker/policy/document.h"
#include "host/broker/policy/store.h"
#include "tests/unit/json_text.h"

typedef struct {
    cc_path home;
    cc_database *database;
} scene;

extern const cc_subject agent;

int set_up(void **state);
int tear_down(void **state);
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* Each text is as json_of() takes it. */
bool read_policy(const char *text, json_t **out, cc_error *err);
void set(const scene *self, cc_layer layer, const char *text);

/* The agent's request: E2B's `network`, with `internet`, `allow` and `tools` in it. */
bool ask(const scene *self, bool at_create, bool by_operator, const char *text, cc_error *err);

#endif
