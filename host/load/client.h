/* What a user asks of the broker, over one connection to its socket. */
#ifndef CC_LOAD_CLIENT_H
#define CC_LOAD_CLIENT_H

#include <curl/curl.h>

#include "common/error.h"

typedef struct {
    char id[64];
} cc_load_sandbox;

typedef bool cc_load_action(CURL *client, cc_load_sandbox *sandbox, cc_error *err);

/* NULL if memory is short. */
CURL *cc_load_client_new(const char *home);

cc_load_action cc_load_create;
cc_load_action cc_load_call;    /* Lists its processes: through the channel, and no write. */
cc_load_action cc_load_command; /* Runs one: the same, between two audit records. */

#endif
