/* Starts the workload: one process tree in user, pid, mount, IPC and UTS namespaces of its own,
 * under a cgroup and a seccomp filter. Its pid 1 is the supervisor, which has no authority outside
 * them. Its network namespace belongs to cc-init, which lives in it too, and outlasts a restore. */
#ifndef CC_GUEST_WORKLOAD_H
#define CC_GUEST_WORKLOAD_H

#include <sys/types.h>

#include "guest-init/scratch.h"

typedef struct {
    pid_t pid;
    int pidfd;   /* Readable once the supervisor has ended. */
    int streams; /* Hands streams to the supervisor. Nothing is ever read from it. */
} cc_workload;

#define CC_NO_WORKLOAD ((cc_workload){.pidfd = -1, .streams = -1})

/* Once, before cc-init has threads. `disks` is the session's: "root" and "scratch". */
CC_MUST_USE bool cc_workload_boot(json_t *disks, cc_scratch *scratch, cc_workload *out,
                                  cc_error *err);

/* Starts another, when the first has ended and the root is mounted again. */
CC_MUST_USE bool cc_workload_start(cc_workload *out, cc_error *err);

/* A socket to hand streams over, and the supervisor's end of it. */
CC_MUST_USE bool cc_workload_socket(int *ours, int *theirs, cc_error *err);

/* Kills every process of it, and waits for that. */
void cc_workload_drop(cc_workload *workload);

#endif
