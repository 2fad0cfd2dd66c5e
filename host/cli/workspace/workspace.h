/* `run --workspace`: a folder goes into the sandbox, and its changes come back as a patch.
 * Until the patch is applied, nothing is written to the folder. */
#ifndef CC_HOST_CLI_WORKSPACE_H
#define CC_HOST_CLI_WORKSPACE_H

#include "host/cli/session.h"
#include "host/cli/workspace/scope.h"

#define CC_WORKSPACE_PATH "/workspace"

typedef struct {
    /* What the user asked for. */
    const char *folder;
    json_t *excluded;
    const char *patch; /* Or NULL. */
    bool apply;

    cc_scope scope;
    int sent;      /* The archive. */
    cc_path saved; /* The patch, or "" while there is none. */
    cc_buffer summary;
} cc_workspace;

cc_workspace cc_workspace_new(void);
void cc_workspace_drop(cc_workspace *workspace);

/* In this order. The first needs no sandbox yet, and the last none any more. `user` may be NULL. */
CC_MUST_USE bool cc_workspace_pack(cc_workspace *workspace, cc_error *err);
CC_MUST_USE bool cc_workspace_send(const cc_workspace *workspace, const cc_session *session,
                                   const char *user, cc_error *err);
CC_MUST_USE bool cc_workspace_collect(cc_workspace *workspace, const cc_session *session,
                                      cc_error *err);

/* Shows the patch's summary, if there is a patch, and applies it if the user says so. */
CC_MUST_USE bool cc_workspace_offer(const cc_workspace *workspace, cc_error *err);

#endif
