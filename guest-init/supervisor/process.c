#include "guest-init/supervisor/process.h"

#include <limits.h>
#include <signal.h>
#include <string.h>

#include "guest-init/supervisor/call.h"
#include "guest-init/supervisor/reader.h"

#define READ_SIZE ((size_t)64 << 10)
#define DRAIN_MAX ((size_t)1 << 20)      /* What a pipe can hold. */
#define ENDED_COST_MAX ((size_t)4 << 20) /* The output of all ended commands. */

bool cc_process_is_live(const cc_process *process) {
    return process->state != CC_PROCESS_FREE && !process->reaped;
}

static bool is_better(const cc_process *process, const cc_process *than) {
    return than == NULL ||
           (process->reaped == than->reaped ? process->serial > than->serial : than->reaped);
}

cc_process *cc_process_find(cc_supervisor *supervisor, const char *key, const json_t *value) {
    cc_process *found = NULL;
    for (size_t i = 0; value != NULL && i < supervisor->process_count; i++) {
        cc_process *process = &supervisor->processes[i];
        bool matches = strcmp(key, "pid") == 0
                           ? process->child.pid == json_integer_value(value)
                           : json_equal(json_object_get(process->request, key), value);
        if (process->state != CC_PROCESS_FREE && matches && is_better(process, found)) {
            found = process;
        }
    }
    return found;
}

/* The command that ended first, of those that nobody reads and that keep `cost` or more. */
static cc_process *oldest_ended(cc_supervisor *supervisor, size_t cost) {
    cc_process *found = NULL;
    for (size_t i = 0; i < supervisor->process_count; i++) {
        cc_process *process = &supervisor->processes[i];
        if (process->state == CC_PROCESS_ENDED && process->readers == 0 &&
            process->output.cost >= cost && (found == NULL || process->serial < found->serial)) {
            found = process;
        }
    }
    return found;
}

static void forget(cc_process *process) {
    json_decref(process->request);
    cc_output_trim(&process->output, 0, UINT64_MAX);
    *process = (cc_process){0};
}

static cc_process *free_slot(cc_supervisor *supervisor) {
    for (size_t i = 0; i < CC_COUNT(supervisor->processes); i++) {
        if (supervisor->processes[i].state == CC_PROCESS_FREE) {
            supervisor->process_count += i == supervisor->process_count;
            return &supervisor->processes[i];
        }
    }
    return oldest_ended(supervisor, 0);
}

bool cc_process_start(cc_supervisor *supervisor, const cc_command *command, cc_process **out,
                      cc_error *err) {
    cc_process *process =
        supervisor->running < CC_SUPERVISOR_MAX_RUNNING ? free_slot(supervisor) : NULL;
    cc_child child;
    if (process == NULL) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a sandbox runs at most %d commands at once",
                       CC_SUPERVISOR_MAX_RUNNING);
    }
    if (!cc_spawn(command, &child, err)) {
        return false;
    }
    forget(process);
    *process = (cc_process){.state = CC_PROCESS_STARTING,
                            .serial = ++supervisor->serial,
                            .child = child,
                            .terminal = command->size != NULL};
    supervisor->running++;
    *out = process;
    return true;
}

void cc_process_reaped(cc_supervisor *supervisor, pid_t pid, int status) {
    for (size_t i = 0; i < supervisor->process_count; i++) {
        cc_process *process = &supervisor->processes[i];
        if (cc_process_is_live(process) && process->child.pid == pid) {
            process->reaped = true;
            process->status = status;
            process->kill_at_ms = 0;
        }
    }
}

static void close_all(cc_supervisor *supervisor, cc_process *process) {
    cc_process_close_input(supervisor, process);
    cc_close(&process->child.output[0]);
    cc_close(&process->child.output[1]);
    supervisor->running--;
}

void cc_process_read_refusal(cc_supervisor *supervisor, cc_process *process) {
    uint8_t text[PIPE_BUF] __attribute__((uninitialized));
    ssize_t count = read(process->child.refusal, text, sizeof text);
    cc_close(&process->child.refusal);
    if (count <= 0) {
        process->state = CC_PROCESS_RUNNING;
        return;
    }
    for (size_t i = 0; i < supervisor->call_count; i++) {
        cc_call *call = &supervisor->calls[i];
        if (call->state == CC_CALL_FOLLOWING && call->process == process) {
            cc_call_finish(call, CC_CALL_ERROR, json_loadb((char *)text, (size_t)count, 0, NULL));
        }
    }
    close_all(supervisor, process);
    forget(process);
}

static bool is_draining(const cc_process *process) {
    return process->reaped && process->ends_at_exit;
}

void cc_process_read_output(cc_process *process, size_t which) {
    uint8_t data[READ_SIZE] __attribute__((uninitialized));
    ssize_t count = read(process->child.output[which], data, sizeof data);
    if (count < 0 && errno == EAGAIN && !is_draining(process)) {
        return;
    }
    cc_call_type type = which == 1 ? CC_CALL_STDERR : CC_CALL_STDOUT;
    cc_frame frame = {(uint8_t)(process->terminal ? CC_CALL_PTY : type), {data, (size_t)count}};
    cc_error ignored;
    if (count <= 0 || process->drained[which] > DRAIN_MAX ||
        !cc_output_append(&process->output, frame, &ignored)) {
        cc_close(&process->child.output[which]);
        return;
    }
    process->drained[which] += is_draining(process) ? (size_t)count : 0;
}

static size_t ended_cost(const cc_supervisor *supervisor) {
    size_t cost = 0;
    for (size_t i = 0; i < supervisor->process_count; i++) {
        const cc_process *process = &supervisor->processes[i];
        cost += process->state == CC_PROCESS_ENDED ? process->output.cost : 0;
    }
    return cost;
}

/* Leaves its exit status, what it is found by, and its output while there is room for that. */
static void end(cc_supervisor *supervisor, cc_process *process) {
    close_all(supervisor, process);
    process->state = CC_PROCESS_ENDED;
    process->serial = ++supervisor->serial;
    (void)json_object_del(process->request, "argv");
    (void)json_object_del(process->request, "env");
    (void)json_object_del(process->request, "cwd");
    for (cc_process *oldest; ended_cost(supervisor) > ENDED_COST_MAX &&
                             (oldest = oldest_ended(supervisor, 1)) != NULL;) {
        cc_output_trim(&oldest->output, 0, UINT64_MAX);
    }
}

void cc_process_settle(cc_supervisor *supervisor, cc_process *process) {
    if (process->kill_at_ms != 0 && supervisor->now_ms >= process->kill_at_ms) {
        /* Once it has ended, nobody can signal its group. One that is just starting has none. */
        if (!process->ends_at_exit || kill(-process->child.pid, SIGKILL) != 0) {
            (void)kill(process->child.pid, SIGKILL);
        }
        process->kill_at_ms = 0;
    }
    if (process->state == CC_PROCESS_RUNNING) {
        const int *output = process->child.output;
        for (size_t which = 0; which < 2; which++) {
            while (is_draining(process) && output[which] >= 0) {
                cc_process_read_output(process, which);
            }
        }
        if (process->reaped && output[0] < 0 && output[1] < 0) {
            end(supervisor, process);
        }
    }
    if (process->state == CC_PROCESS_RUNNING ||
        (process->state == CC_PROCESS_ENDED && process->readers > 0)) {
        cc_readers_serve(supervisor, process);
    }
}

static void refuse_input(cc_call *call) {
    cc_call_fail(call, &(cc_error){CC_ERR_CONFLICT,
                                   "the command's input is closed; start it with stdin enabled"});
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
        cc_call_finish(call, CC_CALL_RESULT, json_object());
    }
}

void cc_process_close_input(cc_supervisor *supervisor, cc_process *process) {
    cc_close(&process->child.input);
    for (size_t i = 0; i < supervisor->call_count; i++) {
        cc_call *call = &supervisor->calls[i];
        if (call->state == CC_CALL_FEEDING && call->process == process) {
            refuse_input(call);
        }
    }
}
