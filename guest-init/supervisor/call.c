#include "guest-init/supervisor/call.h"

#include <signal.h>
#include <sys/socket.h>

#include "common/io.h"

#define READ_SIZE ((size_t)4 << 10)

void cc_call_accept(cc_supervisor *supervisor, int fd) {
    for (size_t i = 0; i < CC_COUNT(supervisor->calls); i++) {
        if (supervisor->calls[i].state == CC_CALL_FREE) {
            supervisor->calls[i] = (cc_call){.state = CC_CALL_READING, .fd = fd};
            supervisor->call_count += i == supervisor->call_count;
            return;
        }
    }
    cc_error err;
    cc_error_set(&err, CC_ERR_LIMIT, "a sandbox serves at most %d calls at once",
                 CC_SUPERVISOR_MAX_CALLS);
    cc_call refused = {.state = CC_CALL_READING, .fd = fd};
    cc_call_fail(&refused, &err);
    cc_call_end(&refused);
}

static void leave_process(cc_call *call) {
    if (call->state == CC_CALL_FOLLOWING) {
        call->process->readers--;
    }
    call->process = NULL;
}

void cc_call_end(cc_call *call) {
    if (call->worker != 0) {
        (void)kill(call->worker, SIGKILL);
    }
    leave_process(call);
    cc_close(&call->fd);
    cc_buffer_drop(&call->inbound);
    cc_buffer_drop(&call->outbound);
    *call = (cc_call){.state = CC_CALL_FREE, .fd = -1};
}

bool cc_call_receive(cc_call *call) {
    cc_error ignored;
    cc_buffer *in = &call->inbound;
    size_t wanted = in->len > READ_SIZE ? in->len : READ_SIZE;
    ssize_t count = cc_buffer_reserve(in, wanted, &ignored)
                        ? recv(call->fd, in->data + in->len, wanted, MSG_DONTWAIT)
                        : 0;
    if (count > 0) {
        cc_buffer_set_len(in, in->len + (size_t)count);
    } else if (count == 0 || errno != EAGAIN) {
        cc_call_end(call);
        return false;
    }
    return true;
}

void cc_call_flush(cc_call *call) {
    ssize_t count = cc_io_try_write(call->fd, cc_buffer_bytes(&call->outbound));
    if (count < 0 && errno == EAGAIN) {
        return;
    }
    cc_buffer_consume(&call->outbound, count < 0 ? 0 : (size_t)count);
    if (count < 0 || (call->state == CC_CALL_CLOSING && call->outbound.len == 0)) {
        cc_call_end(call);
    }
}

void cc_call_send(cc_call *call, cc_call_type type, cc_bytes payload) {
    cc_error ignored;
    if (cc_frame_append(&call->outbound, (uint8_t)type, payload, &ignored)) {
        cc_call_flush(call);
    } else {
        cc_call_end(call);
    }
}

void cc_call_send_json(cc_call *call, cc_call_type type, json_t *payload) {
    CC_AUTO(json_t) *owned = payload;
    cc_error ignored;
    if (cc_frame_append_json(&call->outbound, (uint8_t)type, owned, &ignored)) {
        cc_call_flush(call);
    } else {
        cc_call_end(call);
    }
}

void cc_call_finish(cc_call *call, cc_call_type type, json_t *payload) {
    leave_process(call);
    call->state = CC_CALL_CLOSING;
    cc_call_send_json(call, type, payload);
}

json_t *cc_call_error(const cc_error *cause, const char *reason) {
    return json_pack("{s:i, s:s, s:s*}", "code", cause->code, "message", cause->message, "reason",
                     reason);
}

void cc_call_fail(cc_call *call, const cc_error *cause) {
    cc_call_finish(call, CC_CALL_ERROR, cc_call_error(cause, NULL));
}
