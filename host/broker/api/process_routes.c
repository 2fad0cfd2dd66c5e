/* The process service: each Connect RPC becomes one call to the sandbox's supervisor. */
#include <signal.h>
#include <string.h>

#include "common/base64.h"
#include "host/broker/api/events.h"
#include "host/broker/api/route.h"

#define WHAT "the request"
#define DEFAULT_USER "user"

static bool find_sandbox(const cc_exchange *exchange, cc_sandbox **out, cc_error *err) {
    const char *id = cc_exchange_header(exchange, "E2b-Sandbox-Id");
    return id == NULL ? CC_FAIL(err, CC_ERR_USAGE, "the E2b-Sandbox-Id header is missing")
                      : cc_registry_find(exchange->broker, &exchange->caller, id, out, err);
}

/* The user to run as is the name in a Basic credential, which has no password. */
static bool read_user(const cc_exchange *exchange, cc_buffer *user, cc_error *err) {
    static const char scheme[] = "Basic ";
    const char *header = cc_exchange_header(exchange, "Authorization");
    if (header == NULL) {
        return cc_buffer_append(user, cc_bytes_of_text(DEFAULT_USER), err);
    }
    if (strncasecmp(header, scheme, strlen(scheme)) != 0 ||
        !cc_base64_decode(cc_bytes_of_text(header + strlen(scheme)), "the user", user, err)) {
        return CC_FAIL(err, CC_ERR_USAGE, "Authorization must be Basic, with the user to run as");
    }
    cc_buffer_set_len(user, strcspn(cc_buffer_text(user), ":"));
    return true;
}

static bool read_enveloped(const cc_exchange *exchange, json_t **out, cc_error *err) {
    cc_bytes in = exchange->body;
    cc_frame frame;
    bool whole = false;
    if (!cc_frame_take(&in, in.len, &frame, &whole, err) || !whole || frame.type != 0 ||
        in.len != 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the request must be one uncompressed envelope");
    }
    return cc_json_parse(frame.payload, WHAT, out, err);
}

static bool start_arguments(const cc_exchange *exchange, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *body = NULL;
    CC_AUTO(cc_buffer) user = {0};
    json_t *program = NULL;
    json_t *arguments = NULL;
    json_t *variables = NULL;
    json_t *size = NULL;
    const char *cwd = NULL;
    int keeps_input = 1;
    int ends_at_exit = 0;
    if (!read_enveloped(exchange, &body, err) || !read_user(exchange, &user, err) ||
        !cc_json_unpack(body, WHAT, err, "{s:{s:o, s?o, s?o, s?s}, s?{s:o}, s?b, s?{s?b !}}",
                        "process", "cmd", &program, "args", &arguments, "envs", &variables, "cwd",
                        &cwd, "pty", "size", &size, "stdin", &keeps_input, "cc", "endsAtExit",
                        &ends_at_exit)) {
        return false;
    }
    CC_AUTO(json_t) *argv = json_pack("[O]", program);
    if (arguments != NULL && json_array_extend(argv, arguments) != 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "args must be a list");
    }
    return cc_json_pack(out, err, "{s:O, s:o, s:s, s:s*, s:O*, s:b, s:b}", "argv", argv, "env",
                        variables == NULL ? json_object() : json_incref(variables), "user",
                        cc_buffer_text(&user), "cwd", cwd, "pty", size, "stdin", keeps_input,
                        "ends_at_exit", ends_at_exit);
}

static bool start(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    json_t *arguments = NULL;
    if (!find_sandbox(exchange, &sandbox, err) || !start_arguments(exchange, &arguments, err)) {
        return false;
    }
    CC_AUTO(cc_call) call = cc_call_new(sandbox, exchange->client);
    CC_AUTO(json_t) *result = NULL;
    json_int_t pid = 0;
    return cc_call_run(&call, "start", arguments, (cc_bytes){0}, cc_deadline_in(CC_CALL_TIMEOUT_MS),
                       &result, err) &&
           cc_json_unpack(result, "the guest's reply", err, "{s:I}", "pid", &pid) &&
           cc_reply_events(exchange, &call, pid, err);
}

static bool route_start(cc_exchange *exchange, cc_error *err) {
    return start(exchange, err) ||
           (exchange->reply.progress == CC_REPLY_UNSENT && cc_reply_failed_stream(exchange, err));
}

/* Calls `op` on the process that `body` selects, with `arguments`, which it takes. */
static bool call_process(cc_exchange *exchange, json_t *body, const char *op, json_t *arguments,
                         cc_bytes input, cc_error *err) {
    CC_AUTO(json_t) *owned = arguments;
    CC_AUTO(cc_sandbox) *sandbox = NULL;
    json_t *pid = NULL;
    if (!cc_json_unpack(body, WHAT, err, "{s:{s:o}}", "process", "pid", &pid) ||
        !find_sandbox(exchange, &sandbox, err)) {
        return false;
    }
    if (json_object_set(owned, "pid", pid) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    /* Input waits for the command to read it, however long that takes. */
    cc_deadline deadline = input.len > 0 ? CC_NEVER : cc_deadline_in(CC_CALL_TIMEOUT_MS);
    CC_AUTO(cc_call) call = cc_call_new(sandbox, exchange->client);
    return cc_call_run(&call, op, CC_MOVE(owned), input, deadline, NULL, err) &&
           cc_reply_json(exchange, 200, json_object(), err);
}

static bool route_send_input(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(json_t) *body = NULL;
    CC_AUTO(cc_buffer) input = {0};
    const char *text = "";
    return cc_exchange_json(exchange, &body, err) &&
           cc_json_unpack(body, WHAT, err, "{s:{s?s, s?s !}}", "input", "stdin", &text, "pty",
                          &text) &&
           cc_base64_decode(cc_bytes_of_text(text), "the input", &input, err) &&
           call_process(exchange, body, "input", json_object(), cc_buffer_bytes(&input), err);
}

static bool route_close_stdin(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(json_t) *body = NULL;
    return cc_exchange_json(exchange, &body, err) &&
           call_process(exchange, body, "close-input", json_object(), (cc_bytes){0}, err);
}

static bool read_signal(const char *name, int *out, cc_error *err) {
    static const char prefix[] = "SIGNAL_SIG";
    for (int number = 1; strncmp(name, prefix, strlen(prefix)) == 0 && number <= SIGSYS; number++) {
        if (strcmp(name + strlen(prefix), sigabbrev_np(number)) == 0) {
            *out = number;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "signal must be a name such as SIGNAL_SIGTERM");
}

static bool route_send_signal(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(json_t) *body = NULL;
    const char *name = NULL;
    int number = 0;
    int group = 0;
    return cc_exchange_json(exchange, &body, err) &&
           cc_json_unpack(body, WHAT, err, "{s:s, s?{s?b !}}", "signal", &name, "cc", "group",
                          &group) &&
           read_signal(name, &number, err) &&
           call_process(exchange, body, "signal",
                        json_pack("{s:i, s:b}", "signal", number, "group", group), (cc_bytes){0},
                        err);
}

static bool route_update(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(json_t) *body = NULL;
    json_t *size = NULL;
    return cc_exchange_json(exchange, &body, err) &&
           cc_json_unpack(body, WHAT, err, "{s:{s:o}}", "pty", "size", &size) &&
           call_process(exchange, body, "resize", json_pack("{s:O}", "pty", size), (cc_bytes){0},
                        err);
}

const cc_route cc_process_routes[] = {
    {"POST", "/process.Process/Start", route_start, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"POST", "/process.Process/SendInput", route_send_input, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"POST", "/process.Process/CloseStdin", route_close_stdin, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"POST", "/process.Process/SendSignal", route_send_signal, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {"POST", "/process.Process/Update", route_update, CC_ACCESS_LOCAL, CC_BODY_BUFFERED},
    {0},
};
