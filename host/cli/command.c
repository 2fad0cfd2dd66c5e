#include "host/cli/command.h"

#include <signal.h>

#include "common/base64.h"
#include "host/cli/forward.h"

typedef struct {
    cc_command *command;
    const cc_session *session;
    cc_forwarder *forwarder;
} attachment;

bool cc_command_option(cc_command *command, int option, const char *value) {
    command->user = option == 'u' ? value : command->user;
    command->workdir = option == 'w' ? value : command->workdir;
    command->terminal |= option == 't';
    return option == 'u' || option == 'w' || option == 't' ||
           option == 'i'; /* Input always passes. */
}

static bool describe(const cc_command *command, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *start = NULL;
    if (command->word_count == 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "name a command, after --");
    }
    if (!cc_json_pack(&start, err, "{s:{s:[], s:{s:s*}}, s:b, s:o*, s:{s:b}}", "process", "args",
                      "envs", "TERM", command->terminal ? "xterm" : NULL, "stdin", true, "pty",
                      command->terminal ? json_pack("{s:o}", "size", cc_terminal_size()) : NULL,
                      "cc", "endsAtExit", true)) {
        return false;
    }
    json_t *process = json_object_get(start, "process");
    bool made = cc_set_text(process, "cmd", command->words[0], "the command", err) &&
                (command->workdir == NULL ||
                 cc_set_text(process, "cwd", command->workdir, "--workdir", err)) &&
                (command->variables == NULL ||
                 json_object_update(json_object_get(process, "envs"), command->variables) == 0 ||
                 CC_FAIL_MEMORY(err));
    for (int i = 1; made && i < command->word_count; i++) {
        made = cc_append_text(json_object_get(process, "args"), command->words[i], "each argument",
                              err);
    }
    *out = made ? CC_MOVE(start) : NULL;
    return made;
}

bool cc_command_check(const cc_command *command, cc_error *err) {
    CC_AUTO(json_t) *start = NULL;
    return describe(command, &start, err);
}

static bool on_started(void *context, json_int_t pid, cc_error *err) {
    attachment *self = context;
    return self->forwarder != NULL ||
           cc_forwarder_start(self->session, pid, self->command->terminal, &self->forwarder, err);
}

static bool on_output(void *context, int fd, cc_bytes data, cc_error *err) {
    attachment *self = context;
    if (self->forwarder == NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "output came before the command had started");
    }
    if (cc_forwarder_output(self->forwarder, fd, data, err)) {
        return true;
    }
    self->command->reader_left = err->code == CC_ERR_UNAVAILABLE;
    return CC_FAIL_CONTEXT(err, "the command's output");
}

bool cc_command_attach(cc_command *command, const cc_session *session, int *status, cc_error *err) {
    CC_AUTO(json_t) *start = NULL;
    attachment self = {command, session, NULL};
    cc_listener listener = {on_started, on_output, &self, command->timeout_s};
    bool ran = describe(command, &start, err) &&
               cc_session_run(session, start, command->user, &listener, status, err);
    if (self.forwarder != NULL && !cc_forwarder_finish(self.forwarder, !ran)) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the command did not get all of its input");
    }
    return ran;
}

static bool collect(void *streams, int fd, cc_bytes data, cc_error *err) {
    return cc_collect_body((cc_buffer *)streams + (fd == STDERR_FILENO), data, err);
}

static bool set_output(json_t *result, const char *as_text, const char *as_bytes,
                       const cc_buffer *output, cc_error *err) {
    CC_AUTO(cc_buffer) encoded = {0};
    return json_object_set_new(result, as_text,
                               json_stringn(cc_buffer_text(output), output->len)) == 0 ||
           (cc_base64_encode(cc_buffer_bytes(output), &encoded, err) &&
            cc_set_text(result, as_bytes, cc_buffer_text(&encoded), "the output", err));
}

bool cc_command_print_json(cc_command *command, const cc_session *session, int *status,
                           cc_error *err) {
    CC_AUTO(json_t) *start = NULL;
    CC_AUTO(json_t) *result = NULL;
    cc_buffer streams[2] = {0};
    cc_listener listener = {NULL, collect, streams, command->timeout_s};
    bool printed =
        describe(command, &start, err) &&
        (json_object_set_new(start, "stdin", json_false()) == 0 || CC_FAIL_MEMORY(err)) &&
        cc_session_run(session, start, command->user, &listener, status, err) &&
        cc_json_pack(&result, err, "{s:i}", "exitCode", *status) &&
        set_output(result, "stdout", "stdoutBase64", &streams[0], err) &&
        set_output(result, "stderr", "stderrBase64", &streams[1], err) &&
        cc_print_json(result, err);
    cc_buffer_drop(&streams[0]);
    cc_buffer_drop(&streams[1]);
    return printed;
}

int cc_command_failed(const cc_command *command, const cc_error *err) {
    if (command->reader_left) {
        return 128 + SIGPIPE;
    }
    (void)cc_complain(err);
    return CC_STATUS_RUN_FAILED;
}
