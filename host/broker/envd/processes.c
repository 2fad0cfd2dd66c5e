/* The calls on commands that are running: the list, input, signals and the terminal's size. */
#include <signal.h>
#include <string.h>

#include "common/base64.h"
#include "host/broker/envd/messages.h"
#include "host/broker/envd/methods.h"

#define WHAT "the request"
#define INPUT_SILENCE_MS ((int64_t)24 * 3600 * 1000)

bool cc_envd_list(cc_rpc *rpc, cc_error *err) {
    return cc_rpc_call(rpc, "list", json_object(), NULL, err) &&
           cc_rpc_reply_list(rpc, "processes", cc_message_process, err);
}

static bool reply_empty(const cc_rpc *rpc, cc_error *err) {
    return cc_reply_json(rpc->exchange, 200, json_object(), err);
}

/* Calls `op` on the process that the request selects, with `arguments`, which it takes. */
static bool call_process(cc_rpc *rpc, const char *op, json_t *arguments, cc_error *err) {
    CC_AUTO(json_t) *owned = arguments;
    json_t *selector = NULL;
    return cc_message_selector(rpc->request, &selector, err) &&
           (json_object_set(owned, "process", selector) == 0 || CC_FAIL_MEMORY(err)) &&
           cc_rpc_call(rpc, op, CC_MOVE(owned), NULL, err) && reply_empty(rpc, err);
}

/* Waits for the command to read the "input" of `message`, however long that takes. */
static bool feed(cc_rpc *rpc, json_t *selector, json_t *message, cc_error *err) {
    CC_AUTO(cc_buffer) input = {0};
    const char *text = "";
    return cc_json_unpack(message, WHAT, err, "{s:{s?s, s?s !}}", "input", "stdin", &text, "pty",
                          &text) &&
           cc_base64_decode(cc_bytes_of_text(text), "the input", &input, err) &&
           cc_call_run(&rpc->call, "input", json_pack("{s:O}", "process", selector),
                       cc_buffer_bytes(&input), rpc->deadline, NULL, err);
}

bool cc_envd_send_input(cc_rpc *rpc, cc_error *err) {
    json_t *selector = NULL;
    return cc_message_selector(rpc->request, &selector, err) &&
           feed(rpc, selector, rpc->request, err) && reply_empty(rpc, err);
}

/* The stream's start event is kept as rpc->request. */
static bool on_input_event(cc_rpc *rpc, cc_frame frame, cc_error *err) {
    CC_AUTO(json_t) *event = NULL;
    if (frame.type != CC_RPC_MESSAGE) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the request must be uncompressed envelopes");
    }
    if (!cc_json_parse(frame.payload, WHAT, &event, err)) {
        return false;
    }
    if (rpc->request == NULL) {
        rpc->request = json_incref(json_object_get(event, "start"));
    }
    json_t *data = json_object_get(event, "data");
    json_t *selector = NULL;
    return json_object_get(event, "keepalive") != NULL ||
           (cc_message_selector(rpc->request, &selector, err) &&
            (data == NULL || feed(rpc, selector, data, err)));
}

static bool on_input_events(cc_rpc *rpc, cc_buffer *pending, cc_error *err) {
    cc_bytes in = cc_buffer_bytes(pending);
    for (bool whole = true; whole;) {
        cc_frame frame;
        if (!cc_frame_take(&in, CC_BODY_MAX, &frame, &whole, err) ||
            (whole && !on_input_event(rpc, frame, err))) {
            return false;
        }
    }
    cc_buffer_consume(pending, pending->len - in.len);
    return true;
}

bool cc_envd_stream_input(cc_rpc *rpc, cc_error *err) {
    CC_AUTO(cc_buffer) pending = {0};
    rpc->exchange->silence_ms = rpc->timeout_ms > 0 ? rpc->timeout_ms : INPUT_SILENCE_MS;
    cc_bytes piece;
    do {
        if (!cc_exchange_read(rpc->exchange, &piece, err) ||
            !cc_buffer_append(&pending, piece, err) || !on_input_events(rpc, &pending, err)) {
            return false;
        }
    } while (piece.len > 0);
    return pending.len == 0 ? cc_rpc_send(rpc, json_object(), err)
                            : CC_FAIL(err, CC_ERR_MALFORMED, "the last envelope is not whole");
}

bool cc_envd_close_stdin(cc_rpc *rpc, cc_error *err) {
    return call_process(rpc, "close-input", json_object(), err);
}

/* As in any enumeration of Protocol Buffers, by name or by number. */
static bool read_signal(const json_t *named, int *out, cc_error *err) {
    static const char prefix[] = "SIGNAL_SIG";
    const char *name = json_string_value(named);
    bool has_prefix = name != NULL && strncmp(name, prefix, strlen(prefix)) == 0;
    for (int number = 1; number <= SIGSYS; number++) {
        if (json_integer_value(named) == number ||
            (has_prefix && strcmp(name + strlen(prefix), sigabbrev_np(number)) == 0)) {
            *out = number;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "signal must be a name such as SIGNAL_SIGTERM");
}

bool cc_envd_send_signal(cc_rpc *rpc, cc_error *err) {
    int number = 0;
    int group = 0;
    return cc_json_unpack(rpc->request, WHAT, err, "{s?{s?b !}}", "cc", "group", &group) &&
           read_signal(json_object_get(rpc->request, "signal"), &number, err) &&
           call_process(rpc, "signal", json_pack("{s:i, s:b}", "signal", number, "group", group),
                        err);
}

bool cc_envd_update(cc_rpc *rpc, cc_error *err) {
    json_t *size = NULL;
    return cc_json_unpack(rpc->request, WHAT, err, "{s:{s:o}}", "pty", "size", &size) &&
           call_process(rpc, "resize", json_pack("{s:O}", "pty", size), err);
}
