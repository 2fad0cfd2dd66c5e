/* The sandboxes that `cc-sandbox mcp` has made. A call can reach no other. */
#ifndef CC_HOST_CLI_MCP_OWNED_H
#define CC_HOST_CLI_MCP_OWNED_H

#include <pthread.h>

#include "host/cli/mcp/call.h"
#include "host/cli/workspace/workspace.h"

#define CC_OWNED_MAX 64

typedef struct {
    cc_session session;
    cc_workspace workspace;
} cc_owned_sandbox;

struct cc_owned {
    /* From the command line. Nothing that a call says goes into these. */
    json_t *request;    /* The body of POST /v2/sandboxes. */
    const char *folder; /* The workspace, or NULL. */
    json_t *excluded;
    size_t most;
    bool builds_base;

    pthread_mutex_t editing;  /* Models edit one file in several calls at once. */
    pthread_mutex_t changing; /* Held to make or end one, or to use its workspace. */
    pthread_mutex_t lock;     /* Held briefly. To read `all`, either is enough. */
    cc_owned_sandbox *all[CC_OWNED_MAX];
};

/* Ends them all. No call is running. */
void cc_owned_drop(cc_owned *owned);

/* A session of the call's own, whose requests fail once the call is cancelled. With `id` NULL, it
 * is for the only sandbox, which is made if there is none. */
CC_MUST_USE bool cc_call_enter(cc_call *call, const char *id, cc_session *out, cc_error *err);

/* Appends a path of the sandbox's: with a workspace, a relative one starts there. */
CC_MUST_USE bool cc_call_path(const cc_call *call, const char *path, cc_buffer *out, cc_error *err);

#endif
