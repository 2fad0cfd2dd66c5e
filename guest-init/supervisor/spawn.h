/* Starts the supervisor's children: commands, and workers for file calls. */
#ifndef CC_GUEST_SUPERVISOR_SPAWN_H
#define CC_GUEST_SUPERVISOR_SPAWN_H

#include <sys/ioctl.h>
#include <sys/types.h>

#include "common/json.h"

typedef struct {
    const json_t *request;      /* Of "start", checked: "argv", "env", "user", "cwd", "image". */
    json_t *environment;        /* The session's variables. */
    const struct winsize *size; /* NULL: pipes, and no terminal. */
} cc_command;

/* Non-blocking descriptors. On a terminal, output[1] is -1. */
typedef struct {
    pid_t pid;
    int input;
    int output[2];
    int refusal; /* Ends empty, or gives an error frame's payload: no such user or folder. */
} cc_child;

/* A program that cannot be run says why on its standard error, and exits as a shell would:
 * 127 if it was not found, 126 otherwise. It leads a new session. */
CC_MUST_USE bool cc_spawn(const cc_command *command, cc_child *out, cc_error *err);

/* fork(). The child has default signals and is killed before the supervisor when memory is short.
 * Its descriptors are `kept`, renumbered from 0; a -1 among them becomes /dev/null. */
#define CC_FORK_KEPT 4
CC_MUST_USE bool cc_fork(const int kept[CC_FORK_KEPT], pid_t *pid, cc_error *err);

#endif
