/* The tool run_command. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#include "common/clock.h"
#include "common/text.h"
#include "host/cli/mcp/owned.h"

#define DEFAULT_TIMEOUT_S 120
#define TIMEOUT_MAX_S (24 * 3600)
#define HEAD_MAX ((size_t)16 << 10)
#define TAIL_MAX ((size_t)32 << 10)
#define SHELL "test -x /bin/bash && exec /bin/bash -c \"$1\"; exec /bin/sh -c \"$1\""

bool cc_append_output(cc_buffer *out, cc_bytes bytes, cc_error *err) {
    size_t start = out->len;
    if (!cc_buffer_append(out, bytes, err)) {
        return false;
    }
    for (size_t at = start; at < out->len;) {
        char *text = (char *)out->data + at;
        size_t len = strcspn(text, "\n\r\t");
        char after = text[len];
        text[len] = '\0';
        cc_text_clean(text);
        at += len;
        if (at < out->len) {
            out->data[at++] = after == '\0' ? '?' : (uint8_t)after;
        }
    }
    return true;
}

typedef struct {
    cc_call *call;
    int give_up;
    json_int_t pid;
    cc_buffer head;
    cc_buffer tail;
    uint64_t left_out;
} command;

static void command_drop(command *self) {
    cc_buffer_drop(&self->head);
    cc_buffer_drop(&self->tail);
}

static bool on_started(void *context, json_int_t pid, cc_error *err) {
    command *self = context;
    self->pid = pid;
    return dup3(self->call->cancelled, self->give_up, O_CLOEXEC) >= 0 ||
           CC_FAIL_ERRNO(err, "cannot watch the command");
}

static cc_bytes last_line(cc_bytes data) {
    while (data.len > 0 && data.data[data.len - 1] == '\n') {
        data.len--;
    }
    const uint8_t *end = memrchr(data.data, '\n', data.len);
    size_t skipped = end == NULL ? 0 : (size_t)(end - data.data) + 1;
    return (cc_bytes){data.data + skipped, data.len - skipped};
}

static bool on_output(void *context, int fd, cc_bytes data, cc_error *err) {
    (void)fd;
    command *self = context;
    size_t room = HEAD_MAX - self->head.len;
    cc_bytes first;
    if (data.len > 0) {
        cc_call_progress(self->call, last_line(data));
    }
    if (!cc_read_bytes(&data, "output", room < data.len ? room : data.len, &first, err) ||
        !cc_buffer_append(&self->head, first, err) || !cc_buffer_append(&self->tail, data, err)) {
        return false;
    }
    if (self->tail.len > TAIL_MAX) {
        self->left_out += self->tail.len - TAIL_MAX;
        cc_buffer_consume(&self->tail, self->tail.len - TAIL_MAX);
    }
    return true;
}

static void kill_group(cc_session session, json_int_t pid) {
    CC_AUTO(cc_client) *client = NULL;
    cc_error ended_already;
    session.give_up = 0;
    (void)!(cc_session_client(&session, &client, &ended_already) &&
            cc_session_signal(client, pid, SIGKILL, &ended_already));
}

static bool say_output(command *self, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    return self->head.len == 0 ||
           ((self->left_out == 0 ||
             cc_buffer_printf(&self->head, err, "\n[%" PRIu64 " bytes are left out]\n",
                              self->left_out)) &&
            cc_buffer_append(&self->head, cc_buffer_bytes(&self->tail), err) &&
            cc_append_output(&text, cc_buffer_bytes(&self->head), err) &&
            cc_call_say(self->call, err, "%s", cc_buffer_text(&text)));
}

bool cc_call_run_command(cc_call *call, cc_error *err) {
    const char *id = NULL;
    const char *script = NULL;
    const char *cwd = call->owned->folder == NULL ? NULL : "";
    json_int_t timeout_s = DEFAULT_TIMEOUT_S;
    if (!cc_json_unpack(call->arguments, "the arguments", err, "{s?s, s:s, s?s, s?I !}", "sandbox",
                        &id, "command", &script, "cwd", &cwd, "timeout", &timeout_s)) {
        return false;
    }
    if (timeout_s < 1 || timeout_s > TIMEOUT_MAX_S) {
        return CC_FAIL(err, CC_ERR_USAGE, "timeout is from 1 to %d seconds", TIMEOUT_MAX_S);
    }
    CC_AUTO(cc_buffer) folder = {0};
    CC_AUTO(json_t) *start = NULL;
    CC_AUTO(cc_session) session = {0};
    if ((cwd != NULL && !cc_call_path(call, cwd, &folder, err)) ||
        !cc_json_pack(&start, err, "{s:{s:s, s:[ssss], s:s*}, s:b, s:{s:b}}", "process", "cmd",
                      "/bin/sh", "args", "-c", SHELL, "sh", script, "cwd",
                      folder.len == 0 ? NULL : cc_buffer_text(&folder), "stdin", false, "cc",
                      "endsAtExit", true) ||
        !cc_call_enter(call, id, &session, err)) {
        return false;
    }
    /* Until the command has a pid to kill, a cancellation must not end the request. */
    CC_AUTO_CLOSE int give_up = session.give_up = eventfd(0, EFD_CLOEXEC);
    if (give_up < 0) {
        return CC_FAIL_ERRNO(err, "cannot start the command");
    }
    CC_AUTO(command) self = {.call = call, .give_up = give_up};
    cc_listener listener = {on_started, on_output, &self, (unsigned)timeout_s};
    int status = 0;
    cc_error cause;
    cc_deadline end = cc_deadline_in(timeout_s * 1000);
    bool ran = cc_session_run(&session, start, NULL, &listener, &status, &cause);
    if (!ran && self.pid != 0) {
        kill_group(session, self.pid);
    }
    if (!ran && cc_deadline_left_ms(end) == 0) {
        cc_error_set(&cause, CC_ERR_TIMEOUT, "killed at its timeout of %lld s", timeout_s);
    }
    call->failed = !ran || status != 0;
    return say_output(&self, err) && (ran ? cc_call_say(call, err, "[exit status %d]", status)
                                          : cc_call_say(call, err, "[%s]", cause.message));
}
