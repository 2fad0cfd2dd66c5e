/* Turns a workspace's archives from before and after into a patch. Both go straight into a
 * repository of ours, so no file is ever made under a name that the sandbox chose. */
#ifndef CC_HOST_CLI_WORKSPACE_CHANGES_H
#define CC_HOST_CLI_WORKSPACE_CHANGES_H

#include "host/cli/workspace/git.h"
#include "host/cli/workspace/scope.h"

/* Appends ./PATH and a NUL for each file and link of the archive in `fd`. */
CC_MUST_USE bool cc_changes_list(int fd, cc_buffer *names, cc_error *err);

/* Writes the patch to `patch`, and appends git's summary of it, which is empty if it is. */
CC_MUST_USE bool cc_changes_compare(const cc_git *git, const cc_scope *scope, int before, int after,
                                    int patch, cc_buffer *summary, cc_error *err);

#endif
