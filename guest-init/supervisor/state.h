/* All that the supervisor keeps: the commands that it started, the broker's calls, and watchers. */
#ifndef CC_GUEST_SUPERVISOR_STATE_H
#define CC_GUEST_SUPERVISOR_STATE_H

#include "common/channel/call.h"
#include "common/frame.h"
#include "guest-init/supervisor/output.h"
#include "guest-init/supervisor/spawn.h"

#define CC_SUPERVISOR_MAX_CALLS 256
#define CC_SUPERVISOR_MAX_RUNNING 128
#define CC_SUPERVISOR_MAX_RECORDS 384 /* Of commands, running or ended. */
#define CC_SUPERVISOR_MAX_WATCHERS 32

typedef enum {
    CC_PROCESS_FREE,
    CC_PROCESS_STARTING, /* The child has not yet said whether its user and folder exist. */
    CC_PROCESS_RUNNING,  /* Or it has exited, and its output is still open. */
    CC_PROCESS_ENDED,    /* Only its record is left. */
} cc_process_state;

typedef struct {
    cc_process_state state;
    uint64_t serial; /* Higher for one that started or ended later. */
    json_t *request; /* The one that started it, without "image". */
    cc_child child;
    bool terminal;
    bool ends_at_exit; /* Do not wait for others who hold its output open. */
    bool reaped;
    int status;
    size_t drained[2];  /* Output read since it exited. */
    int64_t kill_at_ms; /* On the supervisor's clock; 0 for never. */
    cc_output output;
    uint64_t taken; /* The furthest offset that any client has. */
    size_t readers; /* The calls that follow it. */
    bool held;      /* Its output waits for a reader to take more. */
} cc_process;

typedef enum {
    CC_CALL_FREE,
    CC_CALL_READING,   /* Its request is not whole yet. */
    CC_CALL_FEEDING,   /* `input` is on its way to `process`. */
    CC_CALL_FOLLOWING, /* It receives the output of `process`. */
    CC_CALL_DELEGATED, /* `worker` serves it, and is killed if the broker gives up. */
    CC_CALL_CLOSING,   /* It ends when `outbound` is sent. */
} cc_call_state;

typedef struct {
    cc_call_state state;
    int fd;
    cc_buffer inbound;
    cc_buffer outbound;
    cc_bytes input; /* A view of `inbound`. */
    cc_process *process;
    pid_t worker;
    bool announced; /* A follower has had its result. */
    uint64_t sent;  /* Offsets in the output of `process`. */
    uint64_t taken;
    int64_t progress_ms; /* When it last took output, or had none to take. */
} cc_call;

/* A watch that outlives its call. Its worker keeps the events until it is handed a stream. */
typedef struct {
    json_t *request; /* NULL in a free slot. */
    pid_t worker;    /* 0 while the supervisor is quiet. */
    int polls;
} cc_watcher;

typedef struct {
    json_t *environment;    /* The session's variables, released secrets among them. */
    int64_t now_ms;         /* Does not count the time for which the workload was saved. */
    int64_t quiet_until_ms; /* Not 0: ready to be saved, until then or the next call. */
    uint64_t serial;
    size_t running;
    size_t call_count; /* No slot from these on was ever used. */
    size_t process_count;
    cc_call calls[CC_SUPERVISOR_MAX_CALLS];
    cc_process processes[CC_SUPERVISOR_MAX_RECORDS];
    cc_watcher watchers[CC_SUPERVISOR_MAX_WATCHERS];
} cc_supervisor;

#endif
