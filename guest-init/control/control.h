/* The broker's calls to cc-init itself (docs/guest-control.md). */
#ifndef CC_GUEST_CONTROL_H
#define CC_GUEST_CONTROL_H

#include "common/json.h"
#include "guest-init/init.h"

typedef struct {
    cc_init *init;
    int stream;
    json_t *request;
    json_t *result; /* An object, for the operation to fill. */
} cc_control_call;

cc_init_service cc_control_serve;

#endif
