/* The module's settings, and its thread, which does what is due. */
#include <poll.h>
#include <sys/eventfd.h>

#include "host/broker/approvals/courier.h"
#include "host/broker/approvals/record.h"
#include "host/broker/idempotency/idempotency.h"

#define SECTION CC_CONFIG_NAME ": approvals"
#define TIMEOUT_MAX_S 86400
#define PENDING_MAX 10000
#define ROUND_MS 1000
#define TIDY_MS ((int64_t)3600 * 1000)
#define ARGUMENTS_KEPT_MS ((int64_t)30 * 24 * 3600 * 1000)

static bool read_settings(json_t *section, cc_approval_settings *out, cc_error *err) {
    json_int_t timeout_s = 300;
    json_int_t for_sandbox = 16;
    json_int_t for_user = 100;
    if (!cc_json_unpack(section, SECTION, err, "{s?I s?I s?I !}", "timeout_seconds", &timeout_s,
                        "max_pending_per_sandbox", &for_sandbox, "max_pending_per_user",
                        &for_user)) {
        return false;
    }
    if (timeout_s < 1 || timeout_s > TIMEOUT_MAX_S || for_sandbox < 1 ||
        for_sandbox > PENDING_MAX || for_user < 1 || for_user > PENDING_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       SECTION
                       ": timeout_seconds is from 1 to %d, and each max_pending from 1 to %d",
                       TIMEOUT_MAX_S, PENDING_MAX);
    }
    *out = (cc_approval_settings){timeout_s * 1000, for_sandbox, for_user};
    return true;
}

static bool tidy(const cc_broker *broker, cc_error *err) {
    return cc_database_run(
               broker->state.database,
               "UPDATE approvals SET sealed = '' WHERE sealed <> '' AND expires_ms < $1",
               json_pack("[I]", (json_int_t)(cc_unix_ms() - ARGUMENTS_KEPT_MS)), NULL, err) &&
           cc_idempotency_tidy(broker->state.database, err);
}

static void *keep(void *argument) {
    cc_approvals *self = argument;
    cc_deadline next_tidying = cc_deadline_in(0);
    bool failing = false;
    for (;;) {
        eventfd_t count = 0;
        (void)poll(&(struct pollfd){self->wake, POLLIN, 0}, 1, ROUND_MS);
        (void)eventfd_read(self->wake, &count);
        if (self->stopping) {
            return NULL;
        }
        cc_error err;
        bool tidies = cc_deadline_left_ms(next_tidying) == 0;
        next_tidying = tidies ? cc_deadline_in(TIDY_MS) : next_tidying;
        bool done = cc_approvals_expire(self->broker, &err) &&
                    cc_courier_dispatch(self->courier, &err) &&
                    (!tidies || tidy(self->broker, &err));
        if (!done && !failing) {
            cc_broker_log("time-outs and webhooks of approvals are held up: %s", err.message);
        }
        failing = !done;
    }
}

bool cc_approvals_open(cc_broker *broker, cc_error *err) {
    cc_approvals *self = broker->approvals = malloc(sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *self = (cc_approvals){.broker = broker, .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (self->wake < 0) {
        return CC_FAIL_ERRNO(err, "cannot create an event");
    }
    if (!read_settings(cc_config_section(&broker->config, "approvals"), &self->settings, err) ||
        !cc_courier_new(broker, &self->courier, err)) {
        return false;
    }
    errno = pthread_create(&self->thread, NULL, keep, self);
    self->has_thread = errno == 0;
    return self->has_thread || CC_FAIL_ERRNO(err, "cannot start a thread");
}

void cc_approvals_free(cc_approvals *approvals) {
    if (approvals == NULL) {
        return;
    }
    if (approvals->has_thread) {
        approvals->stopping = true;
        (void)eventfd_write(approvals->wake, 1);
        (void)pthread_join(approvals->thread, NULL);
    }
    cc_courier_free(approvals->courier);
    cc_close(&approvals->wake);
    free(approvals);
}
