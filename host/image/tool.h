/* The other programs that make an image. */
#ifndef CC_IMAGE_TOOL_H
#define CC_IMAGE_TOOL_H

#include "common/file.h"

/* Looks in $PATH, then in the system's folders. The error names Debian's `package`. */
CC_MUST_USE bool cc_tool_find(const char *name, const char *package, cc_path *out, cc_error *err);

/* Runs a program to its end. It reads `input`, at most PIPE_BUF bytes; `output` gets the up to
 * 64 KiB that it prints. *succeeded says whether its status was 0. Safe in a threaded process. */
CC_MUST_USE bool cc_tool_run(char *const *argv, char *const *environment, cc_bytes input,
                             cc_buffer *output, bool *succeeded, cc_error *err);

/* waitpid(), returning the wait status, or -1. */
int cc_tool_wait(pid_t pid);

#endif
