/* Starts one command as one of the image's users. */
#ifndef CC_GUEST_SUPERVISOR_SPAWN_H
#define CC_GUEST_SUPERVISOR_SPAWN_H

#include <sys/ioctl.h>
#include <sys/types.h>

#include "common/json.h"

typedef struct {
    json_t *argv;        /* An array of strings, not empty. */
    json_t *environment; /* An object of strings. They override PATH, HOME, USER and LOGNAME. */
    const char *user;    /* A name in /etc/passwd. */
    const char *cwd;     /* NULL: the user's home. */
    bool terminal;
    struct winsize size;
} cc_command;

/* Non-blocking descriptors. On a terminal, output[1] is -1. */
typedef struct {
    pid_t pid;
    int input;
    int output[2];
} cc_child;

/* A command that cannot be run says why on its standard error, and exits as a shell would:
 * 127 if it was not found, 126 otherwise. It leads a new session. */
CC_MUST_USE bool cc_spawn(const cc_command *command, cc_child *out, cc_error *err);

#endif
