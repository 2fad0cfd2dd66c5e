/* The workload's one cgroup: its limits, its use of them, and its freezer. */
#ifndef CC_GUEST_CGROUP_H
#define CC_GUEST_CGROUP_H

#include <stdint.h>
#include <sys/types.h>

#include "common/buffer.h"

#define CC_CGROUP "/sys/fs/cgroup/workload"

/* Gives it the memory that is free now, less `kept_bytes` and a share for cc-init. */
CC_MUST_USE bool cc_cgroup_create(uint64_t kept_bytes, cc_error *err);

/* fork() by clone3(), into the cgroup if `inside`. The child of a threaded process may only make
 * system calls, and not through glibc's wrappers that change ids. */
pid_t cc_cgroup_fork(bool inside, uint64_t flags, int *pidfd);

/* Raises its limits by what CRIU needs inside it, or lowers them again. */
CC_MUST_USE bool cc_cgroup_lend_room(bool lent, cc_error *err);

/* Moves a process out of it. */
CC_MUST_USE bool cc_cgroup_release(pid_t pid, cc_error *err);

/* The number after `key` in one of its files; or, if that is NULL, the first. */
CC_MUST_USE bool cc_cgroup_number(const char *file, const char *key, int64_t *out, cc_error *err);

/* Appends its processes' ids, as pid_t. */
CC_MUST_USE bool cc_cgroup_processes(cc_buffer *out, cc_error *err);

/* Freezing returns when every task has stopped. */
CC_MUST_USE bool cc_cgroup_freeze(cc_error *err);
CC_MUST_USE bool cc_cgroup_thaw(cc_error *err);

#endif
