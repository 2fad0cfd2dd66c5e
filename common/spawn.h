/* Starts a program that owes nothing to its parent's terminal, signals or descriptors. */
#ifndef CC_COMMON_SPAWN_H
#define CC_COMMON_SPAWN_H

#include <sys/types.h>

#include "common/error.h"

/* It leads a new session, with `standard` as its descriptors 0 to 2. Safe in a threaded process. */
CC_MUST_USE bool cc_spawn_detached(char *const *argv, char *const *environment, const char *cwd,
                                   const int standard[3], pid_t *pid, cc_error *err);

#endif
