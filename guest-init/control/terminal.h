/* CRIU cannot save a descriptor of /dev/tty, which every interactive shell holds. */
#ifndef CC_GUEST_CONTROL_TERMINAL_H
#define CC_GUEST_CONTROL_TERMINAL_H

#include <sys/types.h>

#include "common/error.h"

#define CC_TERMINAL_ALIAS makedev(5, 0)

/* Makes a process that is not frozen put in the place of `fd` the terminal that it stands for,
 * opened by its own name. The process does that itself, with its own rights. */
CC_MUST_USE bool cc_terminal_reopen(pid_t pid, int fd, cc_error *err);

/* A copy of another process's descriptor, or -1. */
int cc_descriptor_of(pid_t pid, int fd);

#endif
