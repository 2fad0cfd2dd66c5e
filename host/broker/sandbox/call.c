#include "host/broker/sandbox/call.h"

#include <poll.h>

#include "common/io.h"

#define MESSAGE_MAX 400

cc_call cc_call_new(cc_sandbox *sandbox, int client) {
    return (cc_call){.sandbox = cc_sandbox_retain(sandbox), .client = client, .stream = -1};
}

void cc_call_drop(cc_call *call) {
    cc_close(&call->stream);
    cc_buffer_drop(&call->storage);
    cc_sandbox_release(CC_MOVE(call->sandbox));
}

bool cc_await(int fd, int client, cc_deadline deadline, cc_error *err) {
    struct pollfd polled[] = {{fd, POLLIN, 0}, {client, POLLRDHUP, 0}};
    if (TEMP_FAILURE_RETRY(poll(polled, CC_COUNT(polled), cc_deadline_left_ms(deadline))) < 0) {
        return CC_FAIL_ERRNO(err, "cannot wait");
    }
    if (polled[1].revents != 0) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the client went away");
    }
    return polled[0].revents != 0 || CC_FAIL(err, CC_ERR_TIMEOUT, "the guest did not answer");
}

/* A stream breaks when its sandbox ends, and then that is the cause worth giving. */
static bool explain_break(cc_call *call, cc_error *err) {
    return cc_sandbox_check(call->sandbox, err) &&
           CC_FAIL(err, CC_ERR_UNAVAILABLE, "the call to the guest broke off: %s", err->message);
}

bool cc_call_next(cc_call *call, cc_deadline deadline, cc_frame *out, cc_error *err) {
    return cc_await(call->stream, call->client, deadline, err) &&
           (cc_frame_read(call->stream, CC_CALL_MAX, cc_deadline_in(CC_CALL_TIMEOUT_MS),
                          &call->storage, out, err) ||
            explain_break(call, err));
}

static bool send_request(cc_call *call, const char *op, json_t *request, cc_bytes input,
                         cc_deadline deadline, cc_error *err) {
    CC_AUTO(cc_buffer) frames = {0};
    if (json_object_set_new(request, "version", json_integer(CC_SUPERVISOR_VERSION)) != 0 ||
        json_object_set_new(request, "op", json_string(op)) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_frame_append_json(&frames, CC_CALL_REQUEST, request, err)) {
        return false;
    }
    if (frames.len > CC_CALL_MAX || input.len > CC_CALL_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a call's arguments and input are at most %zu bytes each",
                       CC_CALL_MAX);
    }
    return cc_frame_append(&frames, CC_CALL_INPUT, input, err) &&
           cc_sandbox_open(call->sandbox, CC_SERVICE_SUPERVISOR, &call->stream, err) &&
           (cc_io_write_all(call->stream, cc_buffer_bytes(&frames), deadline, err) ||
            explain_break(call, err));
}

static bool pass_on_error(json_t *json, cc_error *err) {
    int code = 0;
    const char *message = NULL;
    if (!cc_json_unpack(json, "the guest's error", err, "{s:i, s:s}", "code", &code, "message",
                        &message)) {
        return false;
    }
    bool callers_fault = code == CC_ERR_USAGE || code == CC_ERR_NOT_FOUND ||
                         code == CC_ERR_CONFLICT || code == CC_ERR_LIMIT;
    return CC_FAIL(err, callers_fault ? (cc_code)code : CC_ERR_SYSTEM, "in the guest: %.*s",
                   MESSAGE_MAX, message);
}

bool cc_call_run(cc_call *call, const char *op, json_t *arguments, cc_bytes input,
                 cc_deadline deadline, json_t **result, cc_error *err) {
    CC_AUTO(json_t) *request = arguments;
    CC_AUTO(json_t) *reply = NULL;
    cc_frame frame;
    if (!send_request(call, op, request, input, cc_deadline_in(CC_CALL_TIMEOUT_MS), err) ||
        !cc_call_next(call, deadline, &frame, err) ||
        !cc_json_parse(frame.payload, "the guest's reply", &reply, err)) {
        return false;
    }
    if (frame.type != CC_CALL_RESULT) {
        return pass_on_error(reply, err);
    }
    if (result != NULL) {
        *result = CC_MOVE(reply);
    }
    return true;
}
