/* Runs the git of this machine. */
#ifndef CC_HOST_CLI_WORKSPACE_GIT_H
#define CC_HOST_CLI_WORKSPACE_GIT_H

#include "common/buffer.h"

#define CC_GIT_OUTPUT_MAX ((size_t)256 << 20)

typedef struct {
    const char *folder; /* Where it runs. */
    /* If set, a repository of ours, which git uses without the user's or the system's settings. */
    const char *own_repository;
    int last_good_status; /* Some commands exit with 1 for "nothing found". */
} cc_git;

/* `words` follow "git" and end with NULL. `input` and `output` are descriptors, or -1. Where git
 * itself is missing, the error is CC_ERR_NOT_FOUND. */
CC_MUST_USE bool cc_git_run(const cc_git *git, const char *const *words, int input, int output,
                            cc_error *err);

/* The same, from and to memory. */
CC_MUST_USE bool cc_git_ask(const cc_git *git, const char *const *words, cc_bytes input,
                            cc_buffer *output, cc_error *err);

/* Takes the next of some strings that each end with a NUL, or NULL after the last. */
const char *cc_take_name(cc_bytes *names);

#endif
