/* The workload's seccomp filter. The kernel is built without most of what a container denies, so
 * this refuses the rest: all that changes mounts or namespaces, which could undo a path rule. */
#ifndef CC_GUEST_FILTER_H
#define CC_GUEST_FILTER_H

#include "common/buffer.h"

/* Appends the BPF program. */
CC_MUST_USE bool cc_filter_compile(cc_buffer *out, cc_error *err);

/* One system call. It needs CAP_SYS_ADMIN, since no_new_privs would break sudo. */
CC_MUST_USE bool cc_filter_apply(const cc_buffer *program, cc_error *err);

#endif
