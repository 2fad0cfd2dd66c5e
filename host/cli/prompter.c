#include "host/cli/prompter.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/clock.h"
#include "common/json_match.h"
#include "host/cli/cli.h"
#include "host/cli/client.h"
#include "host/cli/question.h"

#define LOCAL_ROUND_MS 500
#define REMOTE_ROUND_MS 2000 /* Each round counts against the user's quota of requests. */

struct cc_prompter {
    const char *sandbox;
    int stop;
    cc_client *client;
    json_t *seen; /* The ids of those that were pending in the last round. */
    pthread_rwlock_t terminal;
    atomic_bool dismissed;
    bool running;
    pthread_t thread;
};

typedef struct {
    cc_prompter *prompter;
    const char *id;
    cc_deadline next_look;
    bool settled; /* By somebody else, or by its time-out. */
} open_question;

static bool is_stopping(const cc_prompter *self, int wait_ms) {
    return poll(&(struct pollfd){self->stop, POLLIN, 0}, 1, wait_ms) > 0;
}

static int round_ms(const cc_prompter *self) {
    return cc_client_is_remote(self->client) ? REMOTE_ROUND_MS : LOCAL_ROUND_MS;
}

static bool fetch(const cc_prompter *self, const char *id, json_t **out, cc_error *err) {
    return cc_client_call(self->client, "GET", "/approvals/%s", id, NULL, out, err);
}

static bool is_pending(const json_t *approval) {
    return cc_json_is(json_object_get(approval, "state"), "pending");
}

static bool matters(void *context) {
    open_question *self = context;
    if (cc_deadline_left_ms(self->next_look) == 0) {
        CC_AUTO(json_t) *approval = NULL;
        cc_error err;
        self->settled = fetch(self->prompter, self->id, &approval, &err) ? !is_pending(approval)
                                                                         : err.code != CC_ERR_LIMIT;
        self->next_look = cc_deadline_in(round_ms(self->prompter));
    }
    return !self->settled && !self->prompter->dismissed && !is_stopping(self->prompter, 0);
}

/* Each line also returns the carriage, since the terminal may be raw. */
static void tell(const char *what, const json_t *approval, bool with_hint) {
    const char *id = cc_json_text(approval, "id");
    const char *action = cc_json_text(approval, "action");
    if (with_hint) {
        cc_say("%s: %s; see `cc-sandbox approval show %s`", what, action, id);
    } else {
        cc_say("%s: %s", what, action);
    }
    if (isatty(STDERR_FILENO)) {
        (void)fputc('\r', stderr);
    }
}

static bool ask(cc_prompter *self, const json_t *approval, cc_error *err) {
    open_question question = {self, cc_json_text(approval, "id"), cc_deadline_in(round_ms(self)),
                              false};
    cc_answer answer = CC_ANSWER_NONE;
    self->dismissed = false;
    if (!cc_question_ask(approval, matters, &question, &answer, err)) {
        return false;
    }
    if (answer == CC_ANSWER_NONE) {
        tell(question.settled ? "no longer pending" : "left pending", approval, true);
        return true;
    }
    bool approves = answer == CC_ANSWER_APPROVE;
    if (!cc_client_call(self->client, "POST",
                        approves ? "/approvals/%s/approve" : "/approvals/%s/deny", question.id,
                        NULL, NULL, err)) {
        return false;
    }
    tell(approves ? "approved" : "denied", approval, false);
    return true;
}

static void bring_up(cc_prompter *self, const json_t *listed) {
    CC_AUTO(json_t) *approval = NULL;
    cc_error err;
    if (!cc_client_is_person(self->client) || !cc_question_is_possible() ||
        !fetch(self, cc_json_text(listed, "id"), &approval, &err) || !cc_question_fits(approval)) {
        tell("waiting for approval", listed, true);
    } else if (is_pending(approval)) {
        (void)pthread_rwlock_wrlock(&self->terminal);
        if (!ask(self, approval, &err)) {
            tell(err.message, approval, true);
        }
        (void)pthread_rwlock_unlock(&self->terminal);
    }
}

/* A failure is left to the next round, and a lost broker for the main thread to report. */
static void look(cc_prompter *self) {
    CC_AUTO(json_t) *pending = NULL;
    cc_error ignored;
    if (!cc_client_call(self->client, "GET", "/approvals?state=pending&sandbox=%s", self->sandbox,
                        NULL, &pending, &ignored)) {
        return;
    }
    CC_AUTO(json_t) *before = self->seen;
    self->seen = json_object();
    for (size_t i = 0; i < json_array_size(pending) && !is_stopping(self, 0); i++) {
        const json_t *listed = json_array_get(pending, i);
        const char *id = cc_json_text(listed, "id");
        if (json_object_set_new(self->seen, id, json_true()) == 0 &&
            json_object_get(before, id) == NULL) {
            bring_up(self, listed);
        }
    }
}

static void *watch(void *argument) {
    cc_prompter *self = argument;
    while (!is_stopping(self, round_ms(self))) {
        look(self);
    }
    return NULL;
}

bool cc_prompter_start(const char *sandbox, int stop, cc_prompter **out, cc_error *err) {
    cc_prompter *self = *out = malloc(sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *self = (cc_prompter){.sandbox = sandbox,
                          .stop = stop,
                          .terminal = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    if (!cc_client_new_for_person(&self->client, err)) {
        return false;
    }
    if (cc_client_is_remote(self->client) && !isatty(STDERR_FILENO)) {
        return true; /* Nobody is watching, and many such commands would spend the quota. */
    }
    cc_client_give_up_on(self->client, stop);
    errno = pthread_create(&self->thread, NULL, watch, self);
    self->running = errno == 0;
    return self->running || CC_FAIL_ERRNO(err, "cannot start a thread");
}

void cc_prompter_free(cc_prompter *prompter) {
    if (prompter == NULL) {
        return;
    }
    if (prompter->running) {
        (void)pthread_join(prompter->thread, NULL);
    }
    cc_client_free(prompter->client);
    json_decref(prompter->seen);
    free(prompter);
}

void cc_prompter_enter(cc_prompter *prompter) {
    (void)pthread_rwlock_rdlock(&prompter->terminal);
}

void cc_prompter_leave(cc_prompter *prompter) {
    (void)pthread_rwlock_unlock(&prompter->terminal);
}

void cc_prompter_dismiss(cc_prompter *prompter) {
    prompter->dismissed = true;
}
