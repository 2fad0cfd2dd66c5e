/* The frames of a stream to the supervisor (docs/supervisor.md). The protocol has a version of its
 * own, because a saved workload keeps the supervisor that it was started with. */
#ifndef CC_COMMON_CHANNEL_CALL_H
#define CC_COMMON_CHANNEL_CALL_H

#include <stddef.h>

#define CC_SUPERVISOR_VERSION 2
#define CC_CALL_MAX ((size_t)1 << 20)

typedef enum {
    CC_CALL_REQUEST = 1, /* Broker: JSON with "version" and "op". */
    CC_CALL_INPUT = 2,   /* Broker, after every request: its bytes, or none. */
    CC_CALL_RESULT = 3,  /* Supervisor: JSON. */
    CC_CALL_ERROR = 4,   /* Supervisor: JSON with a cc_code, a message and perhaps a reason. */
    CC_CALL_STDOUT = 5,  /* Supervisor, after the result of "start" or "connect". */
    CC_CALL_STDERR = 6,
    CC_CALL_PTY = 7,
    CC_CALL_EXIT = 8,  /* Supervisor: JSON with "code" and "signal". */
    CC_CALL_TAKEN = 9, /* Broker: the offset up to which its client has the output; 8 bytes. */
    CC_CALL_DATA = 10, /* Either: a piece of a file. */
    CC_CALL_ITEM = 11, /* Supervisor: JSON, one of a list's members or of a watch's events. */
    CC_CALL_END = 12,  /* Either: empty. The file or list is whole. */
} cc_call_type;

/* Causes that clients tell apart, and a cc_code does not. */
#define CC_REASON_NO_USER "no-user"
#define CC_REASON_NO_SPACE "no-space"
#define CC_REASON_EXISTS "exists"
#define CC_REASON_DENIED "denied"

#endif
