/* Effective rights are user ∩ tool ∩ policy, and no more. Random layers and timed grants go into
 * the database, and each decision is compared with sets that were worked out by hand.
 * CC_SEED chooses another sequence. */
#include <stdio.h>

#include "host/broker/policy/timed.h"
#include "tests/unit/policy/scene.h"

#define ROUNDS 3000
#define EVERY_CALL ((1U << CC_COUNT(calls)) - 1)

static const char *const calls[][2] = {
    {"fs/read", "{'path': '/w/a'}"},
    {"fs/read", "{'path': '/w/../etc/key'}"},
    {"fs/write", "{'path': '/w/a'}"},
    {"fs/write", "{'path': '/w//.git/./config'}"},
    {"fs/write", "{'path': 'a'}"},
    {"git/push", "{'branch': 'agent/x'}"},
    {"git/push", "{'branch': 'main'}"},
    {"git/push", "{}"},
    {"mail/send", "{}"},
};

/* For each call: Y if the rule is about it, ? if that depends on the server, - if it is not. */
static const char *const rules[][2] = {
    {"YYYYYYYYY", "{'tool': '*'}"},
    {"YYYYY----", "{'tool': 'fs'}"},
    {"YY-------", "{'tool': '*/read'}"},
    {"-----YYY-", "{'tool': 'git/push'}"},
    {"--------Y", "{'tool': 'mail/send'}"},
    {"Y-YY?----", "{'tool': 'fs/*', 'arguments': {'path': {'under': ['/w']}}}"},
    {"---Y?----", "{'tool': 'fs/write', 'arguments': {'path': {'under': ['/w/.git']}}}"},
    {"-----Y-?-", "{'tool': 'git/*', 'arguments': {'branch': {'like': ['agent/*']}}}"},
    {"------Y?-", "{'tool': 'git/push', 'arguments': {'branch': {'one_of': ['main']}}}"},
};

/* Sets of calls, a bit for each. */
typedef struct {
    bool limits; /* It has an allow list. */
    unsigned allowed;
    unsigned denied;
    unsigned approved;
} model;

typedef struct {
    cc_database *database;
    unsigned seed;
    model layers[CC_LAYER_SERVER + 1];
    int widened; /* How many grants have added a call. */
} world;

static bool one_in(world *self, int count) {
    return rand_r(&self->seed) % count == 0;
}

static unsigned calls_marked(const char *marks, const char *wanted) {
    unsigned found = 0;
    for (size_t i = 0; i < CC_COUNT(calls); i++) {
        found |= (strchr(wanted, marks[i]) != NULL ? 1U : 0U) << i;
    }
    return found;
}

static json_t *random_rules(world *self, bool denies, model *into) {
    json_t *list = json_array();
    for (int left = denies ? one_in(self, 4) : 1 + rand_r(&self->seed) % 4; left > 0; left--) {
        const char *const *chosen = rules[(size_t)rand_r(&self->seed) % CC_COUNT(rules)];
        json_t *rule = json_of(chosen[1]);
        if (denies) {
            into->denied |= calls_marked(chosen[0], "Y?");
        } else {
            into->allowed |= calls_marked(chosen[0], "Y");
        }
        if (!denies && one_in(self, 8)) {
            into->approved |= calls_marked(chosen[0], "Y?");
            json_object_set_new(rule, "approval", json_true());
        }
        json_array_append_new(list, rule);
    }
    return list;
}

/* Returns the stored form of its `tools`, or NULL. */
static json_t *random_layer(world *self, cc_layer layer) {
    cc_error err;
    model *into = &self->layers[layer];
    *into = (model){0};
    if (one_in(self, layer == CC_LAYER_TENANT ? 20 : 3)) {
        return NULL;
    }
    into->limits = !one_in(self, 8);
    json_t *deny = random_rules(self, true, into);
    CC_AUTO(json_t) *written =
        json_pack("{s:o*, s:o}", "allow", into->limits ? random_rules(self, false, into) : NULL,
                  "deny", deny);
    json_t *stored = NULL;
    ASSERT_OK(cc_tool_rules_read(written, &stored, &err));
    return stored;
}

/* It may be another user's or sandbox's, or have lapsed or been revoked. */
static void random_grant(world *self) {
    cc_error err;
    cc_layer layer = one_in(self, 2) ? CC_LAYER_USER : CC_LAYER_SANDBOX;
    bool anothers = one_in(self, 5);
    cc_subject to = layer == CC_LAYER_USER ? (cc_subject){.tenant = agent.tenant} : agent;
    to.user = anothers && layer == CC_LAYER_USER ? "other" : agent.user;
    to.sandbox = anothers && layer == CC_LAYER_SANDBOX ? "other" : to.sandbox;
    model wider = self->layers[layer];
    CC_AUTO(json_t) *tools = random_rules(self, false, &wider);
    CC_AUTO(json_t) *made = NULL;
    CC_AUTO(json_t) *revoked = NULL;
    cc_timed_grant grant = {&to, NULL, tools, 3600000, "", "a", one_in(self, 2)};
    if (!cc_timed_grant_add(self->database, &grant, &made, &err)) {
        assert_int_equal(err.code, CC_ERR_UNTRUSTED);
    } else if (one_in(self, 5)) {
        ASSERT_OK(cc_database_run(self->database,
                                  "UPDATE policy_grants SET expires_ms = created_ms WHERE id = $1",
                                  json_pack("[s]", cc_json_text(made, "id")), NULL, &err));
    } else if (one_in(self, 5)) {
        ASSERT_OK(cc_timed_grant_revoke(self->database, agent.tenant, NULL,
                                        cc_json_text(made, "id"), &revoked, &err));
    } else if (!anothers && wider.limits) {
        self->widened += wider.allowed != self->layers[layer].allowed;
        self->layers[layer] = wider;
    }
}

static unsigned set_of(const world *self, cc_layer layer) {
    const model *one = &self->layers[layer];
    return (one->limits || layer == CC_LAYER_TENANT ? one->allowed : EVERY_CALL) & ~one->denied;
}

/* Returns how many calls were allowed. */
static int compare(const world *self, const json_t *server_rules) {
    cc_error err;
    unsigned user = set_of(self, CC_LAYER_USER);
    unsigned tool = set_of(self, CC_LAYER_SERVER);
    unsigned policy = set_of(self, CC_LAYER_TENANT) & set_of(self, CC_LAYER_IMAGE) &
                      set_of(self, CC_LAYER_SANDBOX);
    unsigned approved = 0;
    for (cc_layer layer = 0; layer <= CC_LAYER_SERVER; layer++) {
        approved |= self->layers[layer].approved;
    }
    CC_AUTO(cc_rights) *rights = NULL;
    ASSERT_OK(cc_rights_load(self->database, &agent, &rights, &err));
    unsigned effective = 0;
    for (size_t i = 0; i < CC_COUNT(calls); i++) {
        CC_AUTO(json_t) *arguments = json_of(calls[i][1]);
        CC_AUTO(cc_tool_terms) terms = {0};
        cc_tool_use use = {calls[i][0], server_rules, arguments};
        if (cc_rights_check_tool(rights, &use, &terms, &err)) {
            effective |= 1U << i;
            assert_true(cc_rights_offer_tool(rights, &use));
            assert_int_equal(terms.approval, approved >> i & 1);
        }
    }
    assert_int_equal(effective, user & tool & policy);
    return __builtin_popcount(effective);
}

static void rights_never_exceed_any_of_the_three_sets(void **state) {
    cc_error err;
    const char *const names[] = {"", agent.user, agent.image, agent.sandbox};
    world self = {.database = ((scene *)*state)->database,
                  .seed = (unsigned)strtoul(getenv("CC_SEED") ?: "1", NULL, 10)};
    int allowed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        CC_AUTO(cc_transaction) undone = {0};
        ASSERT_OK(cc_transaction_begin(&undone, self.database, CC_COMMIT_LAZY, &err));
        for (cc_layer layer = 0; layer < CC_LAYER_COUNT; layer++) {
            json_t *tools = random_layer(&self, layer);
            CC_AUTO(json_t) *document = tools == NULL ? NULL : json_pack("{s:o}", "tools", tools);
            ASSERT_OK(cc_policy_put(self.database,
                                    &(cc_policy_key){agent.tenant, layer, names[layer]}, document,
                                    &err));
        }
        CC_AUTO(json_t) *server_rules = random_layer(&self, CC_LAYER_SERVER);
        for (int left = rand_r(&self.seed) % 4; left > 0; left--) {
            random_grant(&self);
        }
        allowed += compare(&self, server_rules);
    }
    assert_in_range(allowed, ROUNDS / 4, ROUNDS * 4);
    assert_in_range(self.widened, ROUNDS / 20, ROUNDS);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(rights_never_exceed_any_of_the_three_sets)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
