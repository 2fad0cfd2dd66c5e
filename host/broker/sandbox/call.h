/* One call to a sandbox's supervisor. The supervisor is part of the workload: all that it says is
 * bounded and checked, and none of it decides anything in the broker. */
#ifndef CC_BROKER_CALL_H
#define CC_BROKER_CALL_H

#include "host/broker/sandbox/sandbox.h"

#define CC_CALL_TIMEOUT_MS 60000

typedef struct {
    cc_sandbox *sandbox; /* A reference of its own. */
    int client;          /* The API client's socket. The call is given up if that hangs up. */
    int stream;
    cc_buffer storage;
} cc_call;

/* `CC_AUTO(cc_call) call = cc_call_new(sandbox, client);` */
cc_call cc_call_new(cc_sandbox *sandbox, int client);
void cc_call_drop(cc_call *call);

/* Sends the operation `op` with its `arguments`, which it takes, and waits for the result.
 * `result` may be NULL. */
CC_MUST_USE bool cc_call_run(cc_call *call, const char *op, json_t *arguments, cc_bytes input,
                             cc_deadline deadline, json_t **result, cc_error *err);

/* The next frame of a call that goes on. It is valid until the next use of `call`.
 * CC_ERR_TIMEOUT means that none has begun to arrive, and may be tried again. */
CC_MUST_USE bool cc_call_next(cc_call *call, cc_deadline deadline, cc_frame *out, cc_error *err);

/* Waits until `fd` is readable, unless `client` hangs up first. */
CC_MUST_USE bool cc_await(int fd, int client, cc_deadline deadline, cc_error *err);

#endif
