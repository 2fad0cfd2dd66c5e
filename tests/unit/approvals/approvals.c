/* Approvals and idempotency records where a race, a limit or a long time matters.
 * tests/e2e/test_approvals.py and test_idempotency.py have the rest. */
#include "host/broker/approvals/approvals.h"

#include <pthread.h>
#include <stdatomic.h>

#include "host/broker/idempotency/idempotency.h"
#include "tests/unit/unit.h"

#define CALLERS 8

static const cc_subject agent = {.tenant = "t", .user = "u", .sandbox = "s", .lineage = "l"};
static const cc_caller person = {"t", "alice", CC_ROLE_ADMIN, .approver = true};

static int set_up(void **state) {
    cc_error err;
    cc_broker *broker = *state = calloc(1, sizeof *broker);
    assert_non_null(broker);
    *broker = (cc_broker){.run_id = "first", .home = {"/tmp/cc-approvals-test-XXXXXX"}};
    assert_non_null(mkdtemp(broker->home.text));
    ASSERT_OK(cc_config_read(broker->home.text, &broker->config, &err) &&
              cc_metrics_new(&broker->metrics, &err) &&
              cc_state_open(broker->home.text, &broker->state, &err) &&
              cc_approvals_open(broker, &err));
    return 0;
}

static int tear_down(void **state) {
    cc_error err;
    cc_broker *broker = *state;
    cc_broker_drop(broker);
    ASSERT_OK(cc_folder_remove(broker->home.text, &err));
    free(broker);
    return 0;
}

static void run(const cc_broker *broker, const char *sql) {
    cc_error err;
    ASSERT_OK(cc_database_run(broker->state.database, sql, json_array(), NULL, &err));
}

/* It leaves unless the approval is the one that `context` names. */
static bool stay_for(void *context, const char *approval_id, cc_error *err) {
    return (approval_id != NULL && strcmp(context, approval_id) == 0) ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE, "left");
}

static bool call(const cc_broker *broker, const char *action, const char *text, char *awaited,
                 cc_approval *out, cc_error *err) {
    CC_AUTO(json_t) *shown = json_pack("{s:s}", "text", text);
    cc_audit_event event = {.subject = &agent, .tool = "a/b", .arguments = cc_bytes_of_text(text)};
    return cc_approval_await(broker, &(cc_approval_request){&event, action, shown},
                             &(cc_waiter){stay_for, awaited}, out, err);
}

static cc_approval approved(const cc_broker *broker) {
    cc_error err;
    cc_approval approval;
    CC_AUTO(json_t) *decided = NULL;
    ASSERT_FAILS(call(broker, "a/b", "x", (char[]){""}, &approval, &err), CC_ERR_UNAVAILABLE,
                 "left");
    ASSERT_OK(cc_approval_decide(broker, &person, approval.id, true, NULL, &decided, &err));
    return approval;
}

typedef struct {
    const cc_broker *broker;
    cc_approval approval;
    atomic_int passed;
} race;

static void *compete(void *argument) {
    race *self = argument;
    cc_approval used;
    cc_error err;
    self->passed += call(self->broker, "a/b", "x", self->approval.id, &used, &err);
    return NULL;
}

static void one_of_many_calls_uses_an_approval(void **state) {
    race self = {*state, approved(*state), 0};
    pthread_t threads[CALLERS];
    for (size_t i = 0; i < CALLERS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, compete, &self), 0);
    }
    for (size_t i = 0; i < CALLERS; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    }
    assert_int_equal(self.passed, 1);
}

static void an_unused_approval_can_stop_being_good(void **state) {
    cc_error err;
    const cc_broker *broker = *state;
    cc_approval used;
    cc_approval approval = approved(broker);
    ASSERT_FAILS(call(broker, "a/c", "x", approval.id, &used, &err), CC_ERR_UNAVAILABLE, "left");
    run(broker, "UPDATE approvals SET expires_ms = 1");
    ASSERT_FAILS(call(broker, "a/b", "x", approval.id, &used, &err), CC_ERR_UNAVAILABLE, "left");

    approval = approved(broker);
    ASSERT_OK(cc_approvals_deny_all(broker, &(cc_subject){.tenant = "t", .user = "u"}, &person,
                                    "stop", &err));
    ASSERT_FAILS(call(broker, "a/b", "x", approval.id, &used, &err), CC_ERR_UNAVAILABLE, "left");

    approval = approved(broker);
    ASSERT_OK(cc_approvals_deny_all(broker, &(cc_subject){.tenant = "t", .user = "v"}, &person,
                                    "stop", &err));
    run(broker, "INSERT INTO stops (id, scope, name, tenant, reason, by_tenant, by_user, by_role, "
                "created_ms) "
                "VALUES ('1', 'tenant', 't', 't', '', 't', 'alice', 'admin', 1)");
    ASSERT_FAILS(call(broker, "a/b", "x", approval.id, &used, &err), CC_ERR_UNTRUSTED, "");
    run(broker, "DELETE FROM stops");
    ASSERT_OK(call(broker, "a/b", "x", approval.id, &used, &err));
    assert_string_equal(used.approver, "alice");
}

static void nobody_is_asked_about_what_cannot_be_shown(void **state) {
    cc_error err;
    cc_approval approval;
    CC_AUTO(cc_buffer) text = {0};
    ASSERT_OK(cc_buffer_printf(&text, &err, "%*s", (int)CC_APPROVAL_SHOWN_MAX, ""));
    ASSERT_FAILS(call(*state, "a/b", cc_buffer_text(&text), (char[]){""}, &approval, &err),
                 CC_ERR_LIMIT, "make it smaller");
    assert_string_equal(approval.id, "");
}

/* *replayed gets the size of the first result, or 0. */
static bool begin(const cc_broker *broker, const cc_subject *who, const char *key,
                  cc_idempotency *claim, size_t *replayed, cc_error *err) {
    CC_AUTO(cc_secret) *first = NULL;
    bool begun = cc_idempotency_begin(
        claim, broker, &(cc_idempotency_request){who, "server", key, cc_bytes_of_text("x")},
        &(cc_waiter){stay_for, NULL}, &first, err);
    *replayed = first == NULL ? 0 : cc_secret_bytes(first).len;
    return begun;
}

/* Makes the call, with a result of `size` bytes, or gives the size of its first result. */
static size_t write_once(const cc_broker *broker, const cc_subject *who, const char *key,
                         size_t size) {
    cc_error err;
    size_t replayed = 0;
    CC_AUTO(cc_idempotency) claim = {0};
    CC_AUTO(cc_buffer) result = {0};
    ASSERT_OK(begin(broker, who, key, &claim, &replayed, &err) &&
              cc_idempotency_commit(&claim, &err) && cc_buffer_append_zeros(&result, size, &err));
    cc_idempotency_finish(&claim, cc_buffer_bytes(&result));
    return replayed;
}

static void of_two_brokers_one_sends(void **state) {
    cc_error err;
    size_t replayed = 0;
    const cc_broker *first = *state;
    cc_broker second = {.run_id = "second", .state = first->state};
    CC_AUTO(cc_idempotency) early = {0};
    CC_AUTO(cc_idempotency) late = {0};
    ASSERT_OK(begin(first, &agent, "k", &early, &replayed, &err));
    ASSERT_FAILS(begin(first, &agent, "k", &late, &replayed, &err), CC_ERR_UNAVAILABLE, "left");
    ASSERT_OK(begin(&second, &agent, "k", &late, &replayed, &err));
    ASSERT_FAILS(cc_idempotency_commit(&early, &err), CC_ERR_CONFLICT, "taken its place");
    ASSERT_OK(cc_idempotency_commit(&late, &err));
    cc_idempotency_drop(&early);
    ASSERT_FAILS(begin(first, &agent, "k", &early, &replayed, &err), CC_ERR_CONFLICT, "unknown");
    cc_idempotency_finish(&late, cc_bytes_of_text("done"));
    assert_int_equal(write_once(first, &agent, "k", 1), strlen("done"));
}

static void a_key_holds_for_forks_and_no_other_user(void **state) {
    cc_subject other = agent;
    assert_int_equal(write_once(*state, &agent, "k", 7), 0);
    other.sandbox = "fork";
    assert_int_equal(write_once(*state, &other, "k", 1), 7);
    other.user = "v";
    assert_int_equal(write_once(*state, &other, "k", 1), 0);
}

static void no_limit_lets_a_recent_or_unknown_call_repeat(void **state) {
    cc_error err;
    size_t replayed = 0;
    const cc_broker *broker = *state;
    CC_AUTO(cc_idempotency) claim = {0};
    ASSERT_OK(begin(broker, &agent, "unknown", &claim, &replayed, &err) &&
              cc_idempotency_commit(&claim, &err));
    cc_idempotency_drop(&claim);
    assert_int_equal(write_once(broker, &agent, "large", 1), 0);
    run(broker, "UPDATE idempotency SET result_size = 67108864, created_ms = created_ms - 1 WHERE "
                "state = 'done'");
    assert_int_equal(write_once(broker, &agent, "small", 1), 0);
    assert_int_equal(write_once(broker, &agent, "small", 2), 1);
    ASSERT_FAILS(begin(broker, &agent, "large", &claim, &replayed, &err), CC_ERR_CONFLICT,
                 "not kept");

    run(broker, "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000) "
                "INSERT INTO idempotency SELECT CAST(i AS TEXT), 'l', '', 'done', '', '', 0, "
                "9000000000000, '' FROM n");
    ASSERT_FAILS(begin(broker, &agent, "new", &claim, &replayed, &err), CC_ERR_LIMIT, "a day");
    run(broker, "INSERT INTO sandboxes (id, tenant, creator, lineage, state, created_ms, "
                "running_ms, end_ms) "
                "VALUES ('s', 't', 'u', 'l', 'paused', 0, 0, 0)");
    run(broker, "UPDATE idempotency SET created_ms = 1");
    assert_int_equal(write_once(broker, &agent, "new", 1), 0);
    ASSERT_OK(cc_idempotency_tidy(broker->state.database, &err));
    ASSERT_FAILS(begin(broker, &agent, "unknown", &claim, &replayed, &err), CC_ERR_CONFLICT,
                 "unknown");
    run(broker, "UPDATE sandboxes SET state = 'ended'");
    ASSERT_OK(cc_idempotency_tidy(broker->state.database, &err));
    assert_int_equal(write_once(broker, &agent, "unknown", 1), 0);
    assert_int_equal(write_once(broker, &agent, "new", 2), 1);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(one_of_many_calls_uses_an_approval),
        TEST(an_unused_approval_can_stop_being_good),
        TEST(nobody_is_asked_about_what_cannot_be_shown),
        TEST(of_two_brokers_one_sends),
        TEST(a_key_holds_for_forks_and_no_other_user),
        TEST(no_limit_lets_a_recent_or_unknown_call_repeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
