/* An approval's row, and each change of its state. Private to this folder. */
#ifndef CC_BROKER_APPROVALS_RECORD_H
#define CC_BROKER_APPROVALS_RECORD_H

#include <pthread.h>
#include <stdatomic.h>

#include "host/broker/approvals/approvals.h"

#define CC_APPROVAL_COLUMNS                                                                        \
    "id, tenant, user_name, thread, sandbox, subject, tool, action_text, digest, state, "          \
    "created_ms, expires_ms, decided_ms, approver, reason"
#define CC_APPROVAL_SELECT "SELECT " CC_APPROVAL_COLUMNS " FROM approvals WHERE "
#define CC_APPROVAL_IS_OPEN "state IN ('pending', 'approved')"

typedef struct {
    int64_t timeout_ms; /* For the decision, and after it again for the call to use it. */
    int64_t max_for_sandbox;
    int64_t max_for_user;
} cc_approval_settings;

struct cc_approvals {
    const cc_broker *broker;
    cc_approval_settings settings;
    struct cc_courier *courier;
    int wake; /* An eventfd, for the thread. */
    atomic_bool stopping;
    bool has_thread;
    pthread_t thread;
};

/* A missing one is CC_ERR_NOT_FOUND. */
CC_MUST_USE bool cc_approval_row(cc_database *database, const char *id, json_t **out,
                                 cc_error *err);

/* The same for one that the caller may not see. */
CC_MUST_USE bool cc_approval_row_for(cc_database *database, const cc_caller *caller, const char *id,
                                     json_t **out, cc_error *err);

bool cc_approval_is(const json_t *row, const char *state);

/* Its description, without the arguments. */
CC_MUST_USE bool cc_approval_present(const json_t *row, json_t **out, cc_error *err);

/* Sets `arguments` in a description: null once they are no longer kept. */
CC_MUST_USE bool cc_approval_add_arguments(const cc_state *state, json_t *description,
                                           cc_error *err);

/* The rest are called in a transaction. This one stores a pending approval, and announces it. */
CC_MUST_USE bool cc_approval_insert(const cc_broker *broker, const cc_approval_request *request,
                                    const char *digest, char id[CC_APPROVAL_ID_SIZE],
                                    cc_error *err);

typedef enum {
    CC_APPROVAL_APPROVE,
    CC_APPROVAL_DENY,
    CC_APPROVAL_EXPIRE,
    CC_APPROVAL_CANCEL,
} cc_approval_step;

typedef struct {
    cc_approval_step step;
    const char *approver; /* Each may be NULL. */
    const char *reason;
} cc_approval_change;

/* Changes each approval that `select`, a CC_APPROVAL_SELECT, finds, and logs and announces that.
 * It takes `parameters`, and makes its own transaction if there is none. */
CC_MUST_USE bool cc_approvals_change(const cc_broker *broker, const char *select,
                                     json_t *parameters, const cc_approval_change *change,
                                     cc_error *err);

/* Makes dead letters of some of those whose time is up. */
CC_MUST_USE bool cc_approvals_expire(const cc_broker *broker, cc_error *err);

#endif
