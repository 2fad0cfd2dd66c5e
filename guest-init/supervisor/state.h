/* All that the supervisor keeps: the commands that it started, and the broker's calls. */
#ifndef CC_GUEST_SUPERVISOR_STATE_H
#define CC_GUEST_SUPERVISOR_STATE_H

#include "common/channel/protocol.h"
#include "common/frame.h"
#include "guest-init/supervisor/spawn.h"

#define CC_SUPERVISOR_MAX_CALLS 128
#define CC_SUPERVISOR_MAX_PROCESSES 64

typedef struct cc_call cc_call;

typedef struct {
    cc_child child; /* Its pid is 0 in a free slot. */
    bool terminal;
    bool ends_at_exit; /* Do not wait for others who hold its output open. */
    bool exited;
    int status;
    size_t drained[2]; /* Output read since it exited. */
    cc_call *reader;   /* NULL once the caller has gone; output is then discarded. */
} cc_process;

typedef enum {
    CC_CALL_FREE,
    CC_CALL_READING,   /* Its request is not whole yet. */
    CC_CALL_FEEDING,   /* `input` is on its way to `process`. */
    CC_CALL_FOLLOWING, /* It receives the output of `process`. */
    CC_CALL_CLOSING,   /* It ends when `outbound` is sent. */
} cc_call_state;

struct cc_call {
    cc_call_state state;
    int fd;
    cc_buffer inbound;
    cc_buffer outbound;
    cc_bytes input; /* A view of `inbound`. */
    cc_process *process;
};

typedef struct {
    json_t *environment; /* The session's variables, released secrets among them. */
    cc_call calls[CC_SUPERVISOR_MAX_CALLS];
    cc_process processes[CC_SUPERVISOR_MAX_PROCESSES];
} cc_supervisor;

#endif
