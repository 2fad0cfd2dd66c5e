#include "guest-init/supervisor/reader.h"

#include <sys/wait.h>

#include "guest-init/supervisor/call.h"

#define KEPT_MAX ((size_t)1 << 20)      /* Of one command's output. */
#define ALL_KEPT_MAX ((size_t)16 << 20) /* Shared among the running commands. */
#define STALL_MS 5000                   /* For so long may one reader keep another waiting. */

bool cc_reader_attach(cc_supervisor *supervisor, cc_call *call, cc_process *process,
                      const json_t *offset, cc_error *err) {
    const cc_output *output = &process->output;
    uint64_t untaken = process->taken > output->start ? process->taken : output->start;
    uint64_t from = offset == NULL ? untaken : (uint64_t)json_integer_value(offset);
    if (from < output->start || from > output->end) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "the output that is kept is from offset %ju to %ju",
                       (uintmax_t)output->start, (uintmax_t)output->end);
    }
    cc_buffer_drop(&call->inbound);
    call->state = CC_CALL_FOLLOWING;
    call->process = process;
    call->sent = from;
    call->taken = from;
    call->progress_ms = supervisor->now_ms;
    process->readers++;
    return true;
}

static bool note_taken(cc_supervisor *supervisor, cc_call *call, cc_frame frame, cc_error *err) {
    uint64_t taken = 0;
    if (frame.type != CC_CALL_TAKEN || !cc_read_le64(&frame.payload, "offset", &taken, err) ||
        taken < call->taken || taken > call->sent) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a reader may only say how much it has taken");
    }
    call->taken = taken;
    call->progress_ms = supervisor->now_ms;
    call->process->taken = taken > call->process->taken ? taken : call->process->taken;
    return true;
}

void cc_reader_receive(cc_supervisor *supervisor, cc_call *call) {
    if (!cc_call_receive(call)) {
        return;
    }
    cc_bytes in = cc_buffer_bytes(&call->inbound);
    for (bool whole = true; whole;) {
        cc_error err;
        cc_frame frame;
        if (!cc_frame_take(&in, sizeof(uint64_t), &frame, &whole, &err) ||
            (whole && !note_taken(supervisor, call, frame, &err))) {
            cc_call_fail(call, &err);
            return;
        }
    }
    cc_buffer_consume(&call->inbound, call->inbound.len - in.len);
}

static bool follows(const cc_call *call, const cc_process *process) {
    return call->state == CC_CALL_FOLLOWING && call->process == process;
}

static void send_due(cc_call *call, const cc_process *process) {
    if (!call->announced) {
        call->announced = true;
        cc_call_send_json(call, CC_CALL_RESULT,
                          json_pack("{s:i, s:I, s:O*}", "pid", process->child.pid, "offset",
                                    (json_int_t)call->sent, "id",
                                    json_object_get(process->request, "id")));
    }
    while (follows(call, process) && call->outbound.len == 0 && call->sent < process->output.end) {
        cc_frame frame = cc_output_at(&process->output, call->sent);
        call->sent += frame.payload.len;
        cc_call_send(call, frame.type, frame.payload);
    }
    /* Only once all is taken, or the last word on that could be lost with the stream. */
    if (follows(call, process) && process->state == CC_PROCESS_ENDED &&
        call->taken == process->output.end) {
        int status = process->status;
        cc_call_finish(call, CC_CALL_EXIT,
                       json_pack("{s:i, s:i}", "code", WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                                 "signal", WIFSIGNALED(status) ? WTERMSIG(status) : 0));
    }
}

static size_t allowance(const cc_supervisor *supervisor) {
    size_t share = ALL_KEPT_MAX / (supervisor->running > 0 ? supervisor->running : 1);
    return share < KEPT_MAX ? share : KEPT_MAX;
}

void cc_readers_serve(cc_supervisor *supervisor, cc_process *process) {
    cc_call *slowest = NULL;
    bool one_waits = false;
    for (size_t i = 0; process->readers > 0 && i < supervisor->call_count; i++) {
        cc_call *call = &supervisor->calls[i];
        if (follows(call, process)) {
            call->progress_ms = call->taken == call->sent ? supervisor->now_ms : call->progress_ms;
            send_due(call, process);
        }
        if (follows(call, process)) {
            slowest = slowest == NULL || call->taken < slowest->taken ? call : slowest;
            one_waits |= call->taken == process->output.end;
        }
    }
    /* A workload that is about to be saved has lost its readers, and they will be back. */
    uint64_t unread = supervisor->quiet_until_ms != 0 ? process->taken : UINT64_MAX;
    cc_output_trim(&process->output, allowance(supervisor),
                   slowest != NULL ? slowest->taken : unread);
    process->held = process->output.cost > allowance(supervisor);
    if (process->held && one_waits && supervisor->now_ms - slowest->progress_ms >= STALL_MS) {
        cc_call_fail(slowest, &(cc_error){CC_ERR_LIMIT, "this reader stalled while another waited "
                                                        "for the command's output; connect again"});
    }
}
