#include "host/broker/api/events.h"

#include <signal.h>
#include <string.h>

#include "common/base64.h"

#define CONTENT_TYPE "application/connect+json"
#define KEEPALIVE_MS 50000
#define BLOCK_SIZE ((size_t)128 << 10)

/* Connect's envelope has the layout of our frames, with these flags as the type. */
enum {
    MESSAGE = 0,
    END_OF_STREAM = 2
};

typedef struct {
    cc_call call;
    cc_buffer pending;
    size_t sent;
    bool ended;
} event_stream;

static bool append_event(cc_buffer *out, const char *kind, json_t *content, cc_error *err) {
    CC_AUTO(json_t) *event = NULL;
    return cc_json_pack(&event, err, "{s:{s:o}}", "event", kind, content) &&
           cc_frame_append_json(out, MESSAGE, event, err);
}

static bool append_failure(const cc_exchange *exchange, cc_buffer *out, const cc_error *cause,
                           cc_error *err) {
    CC_AUTO(json_t) *last = NULL;
    return cc_json_pack(&last, err, "{s:o}", "error", cc_connect_error(exchange, cause)) &&
           cc_frame_append_json(out, END_OF_STREAM, last, err);
}

/* Not through jansson, which is slow on long strings. Base64 needs no escaping. */
static bool append_data(cc_buffer *out, const char *name, cc_bytes data, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    return cc_buffer_reserve(&text, 2 * data.len + 64, err) &&
           cc_buffer_printf(&text, err, "{\"event\":{\"data\":{\"%s\":\"", name) &&
           cc_base64_encode(data, &text, err) && cc_buffer_printf(&text, err, "\"}}}") &&
           cc_frame_append(out, MESSAGE, cc_buffer_bytes(&text), err);
}

static bool append_end(cc_buffer *out, cc_bytes payload, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    int code = 0;
    int number = 0;
    if (!cc_json_parse(payload, "the exit status", &json, err) ||
        !cc_json_unpack(json, "the exit status", err, "{s:i, s:i}", "code", &code, "signal",
                        &number)) {
        return false;
    }
    if (number < 0 || number >= NSIG || (number == 0 && (code < 0 || code > 255))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the guest gave an impossible exit status");
    }
    json_t *status =
        number == 0 ? json_sprintf("exit status %d", code) : json_sprintf("signal %d", number);
    return append_event(out, "end",
                        json_pack("{s:i, s:b, s:o, s:{s:i}}", "exitCode", number == 0 ? code : -1,
                                  "exited", number == 0, "status", status, "cc", "signal", number),
                        err) &&
           cc_frame_append(out, END_OF_STREAM, cc_bytes_of_text("{}"), err);
}

static bool append_next(event_stream *self, cc_error *err) {
    cc_frame frame;
    if (!cc_call_next(&self->call, cc_deadline_in(KEEPALIVE_MS), &frame, err)) {
        bool quiet = err->code == CC_ERR_TIMEOUT && cc_sandbox_check(self->call.sandbox, err);
        return quiet && append_event(&self->pending, "keepalive", json_object(), err);
    }
    switch (frame.type) {
    case CC_CALL_STDOUT:
        return append_data(&self->pending, "stdout", frame.payload, err);
    case CC_CALL_STDERR:
        return append_data(&self->pending, "stderr", frame.payload, err);
    case CC_CALL_PTY:
        return append_data(&self->pending, "pty", frame.payload, err);
    case CC_CALL_EXIT:
        self->ended = true;
        return append_end(&self->pending, frame.payload, err);
    default:
        return CC_FAIL(err, CC_ERR_MALFORMED, "the guest sent message %d as output", frame.type);
    }
}

static void event_stream_drop(event_stream *self) {
    cc_call_drop(&self->call);
    cc_buffer_drop(&self->pending);
}

bool cc_reply_events(cc_exchange *exchange, cc_call *call, json_int_t pid, cc_error *err) {
    CC_AUTO(event_stream) self = {.call = *call};
    *call = (cc_call){.stream = -1};
    if (!append_event(&self.pending, "start", json_pack("{s:I}", "pid", pid), err) ||
        !cc_reply_begin(exchange, 200, CONTENT_TYPE, CC_LENGTH_UNKNOWN, err)) {
        return false;
    }
    while (cc_reply_write(exchange, cc_buffer_bytes(&self.pending), err)) {
        if (self.ended) {
            return cc_reply_end(exchange, err);
        }
        cc_buffer_set_len(&self.pending, 0);
        if (!append_next(&self, err)) {
            self.ended = true;
            if (!append_failure(exchange, &self.pending, err, err)) {
                return false;
            }
        }
    }
    return false;
}

bool cc_reply_failed_stream(cc_exchange *exchange, cc_error *err) {
    CC_AUTO(cc_buffer) body = {0};
    return append_failure(exchange, &body, err, err) &&
           cc_reply_bytes(exchange, 200, CONTENT_TYPE, &body, err);
}
