#ifndef CC_COMMON_PIPE_H
#define CC_COMMON_PIPE_H

#include "common/error.h"

/* Both ends are close-on-exec. `flags` is 0 or O_NONBLOCK. */
CC_MUST_USE bool cc_pipe(int flags, int *reader, int *writer, cc_error *err);

#endif
