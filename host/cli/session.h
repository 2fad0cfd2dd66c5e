/* A sandbox as the command line holds it, and a command in it. */
#ifndef CC_HOST_CLI_SESSION_H
#define CC_HOST_CLI_SESSION_H

#include "host/cli/client.h"

/* `CC_AUTO(cc_session) session = {0};` also owns a failed one. */
typedef struct {
    cc_client *anchor; /* If set, the sandbox ends with this connection. It is not used again. */
    cc_client *client;
    json_t *handle; /* The broker's description of it. */
    const char *id;
    int give_up; /* Unless it is 0, cc_session_client() passes it to cc_client_give_up_on(). */
} cc_session;

/* `sandbox` is the body of POST /v2/sandboxes, with a "cc" object. The first makes a sandbox that
 * lives as long as this object, or this process; the second, one that outlives them. */
CC_MUST_USE bool cc_session_open(cc_session *session, json_t *sandbox, cc_error *err);
CC_MUST_USE bool cc_session_create(cc_session *session, json_t *sandbox, cc_error *err);

/* For one that exists. */
CC_MUST_USE bool cc_session_join(cc_session *session, const char *id, cc_error *err);

/* After cc_session_open(), it returns when the VM is gone. */
void cc_session_drop(cc_session *session);

/* Destroys the sandbox through `client`, which may be another thread's. */
void cc_session_kill(const cc_session *session, cc_client *client);

/* Another connection for the process service, for another thread. */
CC_MUST_USE bool cc_session_client(const cc_session *session, cc_client **out, cc_error *err);

/* The same, for calls as `user` unless that is NULL. */
CC_MUST_USE bool cc_session_client_as(const cc_session *session, const char *user, cc_client **out,
                                      cc_error *err);

CC_MUST_USE bool cc_session_attestation(const cc_session *session, json_t **out, cc_error *err);

/* Who hears of a command. `fd` is STDOUT_FILENO or STDERR_FILENO. `started` may be NULL. */
typedef struct {
    bool (*started)(void *context, json_int_t pid, cc_error *err);
    bool (*output)(void *context, int fd, cc_bytes data, cc_error *err);
    void *context;
    unsigned timeout_s; /* Unless it is 0, the command is killed after this long. */
} cc_listener;

/* An `output` that appends both streams to a cc_buffer, up to 16 MiB. */
CC_MUST_USE bool cc_collect_output(void *buffer, int fd, cc_bytes data, cc_error *err);

/* Runs the command that `start` (the body of the Start call) describes, as `user` unless that is
 * NULL. *status is its exit status as a shell gives it. */
CC_MUST_USE bool cc_session_run(const cc_session *session, json_t *start, const char *user,
                                const cc_listener *listener, int *status, cc_error *err);

/* To the command's whole process group, as a terminal would. */
CC_MUST_USE bool cc_session_signal(cc_client *client, json_int_t pid, int number, cc_error *err);

/* Runs a shell script, which must succeed, and appends its output. *first_ns, unless NULL, gets
 * the monotonic time at which the first of that arrived. */
CC_MUST_USE bool cc_session_capture(const cc_session *session, const char *script,
                                    cc_buffer *output, int64_t *first_ns, cc_error *err);

#endif
