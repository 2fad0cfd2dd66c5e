/* Starts the workload: one process tree in user, pid, mount, network, IPC, UTS and cgroup
 * namespaces of its own. Its pid 1 is the supervisor, which has no authority outside them. */
#ifndef CC_GUEST_WORKLOAD_H
#define CC_GUEST_WORKLOAD_H

#include "guest-init/verity.h"

typedef struct {
    int pidfd;   /* Readable once the supervisor has ended. */
    int streams; /* Hands streams to the supervisor. Nothing is ever read from it. */
} cc_workload;

CC_MUST_USE bool cc_workload_start(const cc_verity_image *image, cc_workload *out, cc_error *err);

#endif
