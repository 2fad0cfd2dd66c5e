#include "host/cli/session.h"

#include <string.h>

#include "common/base64.h"
#include "common/frame.h"
#include "common/json_match.h"
#include "host/cli/cli.h"
#include "host/cli/embedded.h"
#include "host/cli/image.h"

#define EVENT_MAX ((size_t)2 << 20)

static bool create(cc_session *session, json_t *sandbox, cc_client **through, cc_error *err) {
    if (!cc_prepare_image(cc_json_text(sandbox, "templateID"), err) ||
        !cc_embedded_connect(through, err) ||
        !cc_client_call(*through, "POST", "/v2/sandboxes", NULL, json_incref(sandbox),
                        &session->handle, err)) {
        return false;
    }
    session->id = cc_json_text(session->handle, "sandboxID");
    return cc_session_client(session, &session->client, err);
}

bool cc_session_open(cc_session *session, json_t *sandbox, cc_error *err) {
    return json_object_set_new(json_object_get(sandbox, "cc"), "attached", json_true()) == 0
               ? create(session, sandbox, &session->anchor, err)
               : CC_FAIL_MEMORY(err);
}

bool cc_session_create(cc_session *session, json_t *sandbox, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    return create(session, sandbox, &client, err);
}

bool cc_session_join(cc_session *session, const char *id, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    if (!cc_embedded_connect(&client, err) ||
        !cc_client_call(client, "GET", "/sandboxes/%s", id, NULL, &session->handle, err)) {
        return false;
    }
    session->id = cc_json_text(session->handle, "sandboxID");
    bool wakes =
        json_is_true(json_object_get(json_object_get(session->handle, "lifecycle"), "autoResume"));
    if (!wakes && cc_json_is(json_object_get(session->handle, "state"), "paused")) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "the sandbox is paused: run `cc-sandbox resume %s`",
                       session->id);
    }
    return cc_session_client(session, &session->client, err);
}

void cc_session_kill(const cc_session *session, cc_client *client) {
    cc_error err;
    if (!cc_client_call(client, "DELETE", "/sandboxes/%s", session->id, NULL, NULL, &err) &&
        err.code != CC_ERR_NOT_FOUND && err.code != CC_ERR_UNAVAILABLE) {
        cc_say("cannot destroy the sandbox: %s", err.message);
    }
}

void cc_session_drop(cc_session *session) {
    if (session->anchor != NULL && session->client != NULL) {
        cc_session_kill(session, session->client);
    }
    cc_client_free(session->client);
    cc_client_free(session->anchor);
    json_decref(session->handle);
    *session = (cc_session){0};
}

bool cc_session_client(const cc_session *session, cc_client **out, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    if (!cc_client_new(&client, err) ||
        !cc_client_add_header(client, "E2b-Sandbox-Id", session->id, err)) {
        return false;
    }
    if (session->give_up != 0) {
        cc_client_give_up_on(client, session->give_up);
    }
    *out = CC_MOVE(client);
    return true;
}

bool cc_session_attestation(const cc_session *session, json_t **out, cc_error *err) {
    return cc_client_call(session->client, "GET", "/sandboxes/%s/attestation", session->id, NULL,
                          out, err);
}

typedef struct {
    const cc_listener *listener;
    cc_buffer pending;
    int status; /* -1 until the command has ended. */
} event_reader;

static void event_reader_drop(event_reader *self) {
    cc_buffer_drop(&self->pending);
}

static bool on_data(const cc_listener *listener, const json_t *data, cc_error *err) {
    bool is_error = json_object_get(data, "stderr") != NULL;
    const char *key = is_error ? "stderr" : json_object_get(data, "pty") != NULL ? "pty" : "stdout";
    CC_AUTO(cc_buffer) bytes = {0};
    return cc_base64_decode(cc_bytes_of_text(cc_json_text(data, key)), "output", &bytes, err) &&
           listener->output(listener->context, is_error ? STDERR_FILENO : STDOUT_FILENO,
                            cc_buffer_bytes(&bytes), err);
}

static bool on_message(event_reader *self, cc_bytes text, cc_error *err) {
    CC_AUTO(json_t) *message = NULL;
    const char *failure = NULL;
    json_t *data = NULL;
    json_int_t pid = 0;
    int code = -1;
    int number = 0;
    if (!cc_json_parse(text, "an event", &message, err) ||
        !cc_json_unpack(message, "an event", err, "{s?{s:s}, s?{s?{s:I}, s?o, s?{s:i, s:{s:i}}}}",
                        "error", "message", &failure, "event", "start", "pid", &pid, "data", &data,
                        "end", "exitCode", &code, "cc", "signal", &number)) {
        return false;
    }
    if (failure != NULL) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "%s", failure);
    }
    if (code >= 0 || number > 0) {
        self->status = number > 0 ? 128 + number : code;
    }
    const cc_listener *listener = self->listener;
    return (pid == 0 || listener->started == NULL ||
            listener->started(listener->context, pid, err)) &&
           (data == NULL || on_data(listener, data, err));
}

static bool on_piece(void *context, cc_bytes piece, cc_error *err) {
    event_reader *self = context;
    if (!cc_buffer_append(&self->pending, piece, err)) {
        return false;
    }
    cc_bytes in = cc_buffer_bytes(&self->pending);
    for (bool whole = true; whole;) {
        cc_frame frame;
        if (!cc_frame_take(&in, EVENT_MAX, &frame, &whole, err) ||
            (whole && !on_message(self, frame.payload, err))) {
            return false;
        }
    }
    cc_buffer_consume(&self->pending, self->pending.len - in.len);
    return true;
}

static bool name_user(cc_client *client, const char *user, cc_error *err) {
    CC_AUTO(cc_buffer) credential = {0};
    CC_AUTO(cc_buffer) value = {0};
    return cc_buffer_printf(&credential, err, "%s:", user) &&
           cc_buffer_printf(&value, err, "Basic ") &&
           cc_base64_encode(cc_buffer_bytes(&credential), &value, err) &&
           cc_client_add_header(client, "Authorization", cc_buffer_text(&value), err);
}

bool cc_session_client_as(const cc_session *session, const char *user, cc_client **out,
                          cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    if (!cc_session_client(session, &client, err) ||
        (user != NULL && !name_user(client, user, err))) {
        return false;
    }
    *out = CC_MOVE(client);
    return true;
}

bool cc_collect_output(void *buffer, int fd, cc_bytes data, cc_error *err) {
    (void)fd;
    return cc_collect_body(buffer, data, err);
}

bool cc_session_run(const cc_session *session, json_t *start, const char *user,
                    const cc_listener *listener, int *status, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(cc_buffer) body = {0};
    char timeout_ms[24];
    (void)snprintf(timeout_ms, sizeof timeout_ms, "%u000", listener->timeout_s);
    if (!cc_session_client_as(session, user, &client, err) ||
        (listener->timeout_s > 0 &&
         !cc_client_add_header(client, "Connect-Timeout-Ms", timeout_ms, err)) ||
        !cc_frame_append_json(&body, 0, start, err)) {
        return false;
    }
    CC_AUTO(event_reader) reader = {.listener = listener, .status = -1};
    cc_http_request request = {"POST", "/process.Process/Start", NULL, "application/connect+json",
                               .body = cc_buffer_bytes(&body)};
    if (!cc_client_send(client, &request, on_piece, &reader, err)) {
        return false;
    }
    *status = reader.status;
    return reader.status >= 0 ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE, "the command's output ended without an exit status");
}

bool cc_session_signal(cc_client *client, json_int_t pid, int number, cc_error *err) {
    return cc_client_call(client, "POST", "/process.Process/SendSignal", NULL,
                          json_pack("{s:{s:I}, s:s+, s:{s:b}}", "process", "pid", pid, "signal",
                                    "SIGNAL_SIG", sigabbrev_np(number), "cc", "group", true),
                          NULL, err);
}

typedef struct {
    cc_buffer *output;
    int64_t first_ns;
} capture;

static bool on_captured(void *context, int fd, cc_bytes data, cc_error *err) {
    (void)fd;
    capture *self = context;
    self->first_ns = self->first_ns == 0 ? cc_monotonic_ns() : self->first_ns;
    return cc_collect_body(self->output, data, err);
}

bool cc_session_capture(const cc_session *session, const char *script, cc_buffer *output,
                        int64_t *first_ns, cc_error *err) {
    CC_AUTO(json_t) *start = NULL;
    capture self = {output, 0};
    cc_listener listener = {.output = on_captured, .context = &self};
    int status = 0;
    if (!cc_json_pack(&start, err, "{s:{s:s, s:[ss]}, s:b}", "process", "cmd", "/bin/sh", "args",
                      "-c", script, "stdin", false) ||
        !cc_session_run(session, start, NULL, &listener, &status, err)) {
        return false;
    }
    if (first_ns != NULL) {
        *first_ns = self.first_ns;
    }
    return status == 0 || CC_FAIL(err, CC_ERR_SYSTEM, "the guest's shell exited with %d", status);
}
