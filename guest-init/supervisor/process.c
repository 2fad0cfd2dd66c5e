#include "guest-init/supervisor/process.h"

#include <sys/wait.h>

#include "guest-init/supervisor/call.h"

#define READ_SIZE ((size_t)64 << 10)
#define DRAIN_MAX ((size_t)1 << 20) /* What a pipe can hold. */

cc_process *cc_process_find(cc_supervisor *supervisor, pid_t pid) {
    for (size_t i = 0; pid > 0 && i < CC_COUNT(supervisor->processes); i++) {
        if (supervisor->processes[i].child.pid == pid && !supervisor->processes[i].exited) {
            return &supervisor->processes[i];
        }
    }
    return NULL;
}

void cc_process_reap(cc_supervisor *supervisor) {
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        cc_process *process = cc_process_find(supervisor, pid);
        if (process != NULL) {
            process->exited = true;
            process->status = status;
        }
    }
}

bool cc_process_wants_output(const cc_process *process) {
    return process->child.pid != 0 &&
           (process->reader == NULL || process->reader->outbound.len == 0);
}

static bool is_draining(const cc_process *process) {
    return process->exited && process->ends_at_exit;
}

void cc_process_read_output(cc_process *process, size_t which) {
    uint8_t data[READ_SIZE] __attribute__((uninitialized));
    ssize_t count = read(process->child.output[which], data, sizeof data);
    if (count < 0 && errno == EAGAIN && !is_draining(process)) {
        return;
    }
    if (count <= 0 || process->drained[which] > DRAIN_MAX) {
        cc_close(&process->child.output[which]);
        return;
    }
    process->drained[which] += is_draining(process) ? (size_t)count : 0;
    if (process->reader != NULL) {
        cc_call_type type = which == 1 ? CC_CALL_STDERR : CC_CALL_STDOUT;
        cc_call_send(process->reader, process->terminal ? CC_CALL_PTY : type,
                     (cc_bytes){data, (size_t)count});
    }
}

void cc_process_settle(cc_supervisor *supervisor, cc_process *process) {
    int *output = process->child.output;
    for (size_t which = 0; which < 2; which++) {
        while (is_draining(process) && output[which] >= 0 && cc_process_wants_output(process)) {
            cc_process_read_output(process, which);
        }
    }
    if (!process->exited || output[0] >= 0 || output[1] >= 0) {
        return;
    }
    cc_process_close_input(supervisor, process);
    if (process->reader != NULL) {
        int status = process->status;
        cc_call_send_json(process->reader, CC_CALL_EXIT,
                          json_pack("{s:i, s:i}", "code",
                                    WIFEXITED(status) ? WEXITSTATUS(status) : -1, "signal",
                                    WIFSIGNALED(status) ? WTERMSIG(status) : 0));
    }
    *process = (cc_process){0};
}

static void refuse_input(cc_call *call) {
    cc_call_fail(call, &(cc_error){CC_ERR_CONFLICT, "the command's input is closed"});
}

void cc_process_feed(cc_call *call) {
    ssize_t count = write(call->process->child.input, call->input.data, call->input.len);
    if (count < 0) {
        if (errno != EAGAIN) {
            refuse_input(call);
        }
        return;
    }
    call->input = (cc_bytes){call->input.data + count, call->input.len - (size_t)count};
    if (call->input.len == 0) {
        cc_call_send_json(call, CC_CALL_RESULT, json_object());
    }
}

void cc_process_close_input(cc_supervisor *supervisor, cc_process *process) {
    cc_close(&process->child.input);
    for (size_t i = 0; i < CC_COUNT(supervisor->calls); i++) {
        cc_call *call = &supervisor->calls[i];
        if (call->state == CC_CALL_FEEDING && call->process == process) {
            refuse_input(call);
        }
    }
}
