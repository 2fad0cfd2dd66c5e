#include "guest-init/supervisor/request.h"

#include <signal.h>
#include <string.h>

#include "guest-init/supervisor/call.h"
#include "guest-init/supervisor/process.h"

#define WHAT "the request"

/* What an operation is given. `process` is the one that "pid" names, for those that need one. */
typedef struct {
    cc_supervisor *supervisor;
    cc_call *call;
    json_t *json;
    cc_process *process;
} request;

static bool done(const request *self) {
    cc_call_send_json(self->call, CC_CALL_RESULT, json_object());
    return true;
}

static bool check_variables(json_t *variables, cc_error *err) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (variables, name, value) {
        if (!json_is_string(value)) {
            return CC_FAIL(err, CC_ERR_USAGE, "the variable %s is not a string", name);
        }
    }
    return json_is_object(variables) || CC_FAIL(err, CC_ERR_USAGE, "env is not an object");
}

static bool check_argv(json_t *argv, cc_error *err) {
    for (size_t i = 0; i < json_array_size(argv); i++) {
        if (!json_is_string(json_array_get(argv, i))) {
            return CC_FAIL(err, CC_ERR_USAGE, "argument %zu is not a string", i);
        }
    }
    return json_array_size(argv) > 0 || CC_FAIL(err, CC_ERR_USAGE, "there is no command");
}

static bool read_size(json_t *json, struct winsize *out, cc_error *err) {
    int columns = 0;
    int rows = 0;
    if (!cc_json_unpack(json, "the terminal's size", err, "{s?i, s?i}", "cols", &columns, "rows",
                        &rows)) {
        return false;
    }
    *out = (struct winsize){.ws_row = (uint16_t)rows, .ws_col = (uint16_t)columns};
    return true;
}

static bool set_environment(const request *self, cc_error *err) {
    json_t *variables = json_object_get(self->json, "env");
    if (!check_variables(variables, err)) {
        return false;
    }
    return json_object_update(self->supervisor->environment, variables) == 0 ? done(self)
                                                                             : CC_FAIL_MEMORY(err);
}

static cc_process *free_slot(cc_supervisor *supervisor) {
    for (size_t i = 0; i < CC_COUNT(supervisor->processes); i++) {
        if (supervisor->processes[i].child.pid == 0) {
            return &supervisor->processes[i];
        }
    }
    return NULL;
}

static bool start(const request *self, cc_error *err) {
    cc_command command = {0};
    json_t *variables = NULL;
    json_t *size = NULL;
    int keeps_input = 0;
    int ends_at_exit = 0;
    if (!cc_json_unpack(self->json, WHAT, err, "{s:o, s:o, s:s, s?s, s?o, s:b, s:b}", "argv",
                        &command.argv, "env", &variables, "user", &command.user, "cwd",
                        &command.cwd, "pty", &size, "stdin", &keeps_input, "ends_at_exit",
                        &ends_at_exit) ||
        !check_argv(command.argv, err) || !check_variables(variables, err) ||
        (size != NULL && !read_size(size, &command.size, err))) {
        return false;
    }
    cc_process *process = free_slot(self->supervisor);
    if (process == NULL) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a sandbox runs at most %d commands at once",
                       CC_SUPERVISOR_MAX_PROCESSES);
    }
    if (json_object_update_missing(variables, self->supervisor->environment) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    command.environment = variables;
    command.terminal = size != NULL;
    cc_child child;
    if (!cc_spawn(&command, &child, err)) {
        return false;
    }
    if (!keeps_input && !command.terminal) {
        cc_close(&child.input);
    }
    *process = (cc_process){.child = child,
                            .terminal = command.terminal,
                            .ends_at_exit = ends_at_exit,
                            .reader = self->call};
    self->call->state = CC_CALL_FOLLOWING;
    self->call->process = process;
    cc_call_send_json(self->call, CC_CALL_RESULT, json_pack("{s:i}", "pid", child.pid));
    return true;
}

static bool feed(const request *self, cc_error *err) {
    (void)err;
    self->call->state = CC_CALL_FEEDING;
    self->call->process = self->process;
    cc_process_feed(self->call);
    return true;
}

static bool close_input(const request *self, cc_error *err) {
    (void)err;
    cc_process_close_input(self->supervisor, self->process);
    return done(self);
}

static bool send_signal(const request *self, cc_error *err) {
    int number = 0;
    int group = 0;
    if (!cc_json_unpack(self->json, WHAT, err, "{s:i, s:b}", "signal", &number, "group", &group)) {
        return false;
    }
    /* A child that has not yet made its session has no group of its own. */
    pid_t pid = self->process->child.pid;
    return (group && kill(-pid, number) == 0) || kill(pid, number) == 0
               ? done(self)
               : CC_FAIL_ERRNO(err, "cannot send signal %d", number);
}

static bool resize(const request *self, cc_error *err) {
    struct winsize size;
    if (!read_size(json_object_get(self->json, "pty"), &size, err)) {
        return false;
    }
    return ioctl(self->process->child.output[0], TIOCSWINSZ, &size) == 0
               ? done(self)
               : CC_FAIL(err, CC_ERR_USAGE, "the command has no terminal");
}

static const struct {
    const char *name;
    bool needs_process;
    bool (*run)(const request *self, cc_error *err);
} operations[] = {
    {"environment", false, set_environment},
    {"start", false, start},
    {"input", true, feed},
    {"close-input", true, close_input},
    {"signal", true, send_signal},
    {"resize", true, resize},
};

static bool dispatch(cc_supervisor *supervisor, cc_call *call, cc_bytes text, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    int version = 0;
    int pid = 0;
    const char *name = NULL;
    if (!cc_json_parse(text, WHAT, &json, err) ||
        !cc_json_unpack(json, WHAT, err, "{s:i, s:s, s?i}", "version", &version, "op", &name, "pid",
                        &pid)) {
        return false;
    }
    request self = {supervisor, call, json, cc_process_find(supervisor, pid)};
    for (size_t i = 0; version == CC_SUPERVISOR_VERSION && i < CC_COUNT(operations); i++) {
        if (strcmp(operations[i].name, name) == 0) {
            return operations[i].needs_process && self.process == NULL
                       ? CC_FAIL(err, CC_ERR_NOT_FOUND, "no running command has pid %d", pid)
                       : operations[i].run(&self, err);
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "this supervisor (version %d) has no \"%s\" of version %d",
                   CC_SUPERVISOR_VERSION, name, version);
}

static bool serve(cc_supervisor *supervisor, cc_call *call, cc_error *err) {
    cc_bytes in = cc_buffer_bytes(&call->inbound);
    cc_frame first;
    cc_frame second;
    bool whole = false;
    if (!cc_frame_take(&in, CC_CALL_MAX, &first, &whole, err) ||
        (whole && !cc_frame_take(&in, CC_CALL_MAX, &second, &whole, err))) {
        return false;
    }
    if (!whole) {
        return true;
    }
    if (first.type != CC_CALL_REQUEST || second.type != CC_CALL_INPUT) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a call is a request and then its input");
    }
    call->input = second.payload;
    return dispatch(supervisor, call, first.payload, err);
}

void cc_request_serve(cc_supervisor *supervisor, cc_call *call) {
    cc_error err;
    if (!serve(supervisor, call, &err)) {
        cc_call_fail(call, &err);
    }
}
