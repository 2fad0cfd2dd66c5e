/* One sandbox: a thread that launches and attests its guest, carries its streams, and destroys it.
 * Any thread that holds a reference may call these. */
#ifndef CC_BROKER_SANDBOX_H
#define CC_BROKER_SANDBOX_H

#include "host/broker/broker.h"
#include "host/broker/launch/spec.h"

#define CC_SANDBOX_ID_SIZE 21

typedef struct cc_sandbox cc_sandbox;

/* Checks `body` (see spec.h), and starts the launch without waiting for it. */
CC_MUST_USE bool cc_sandbox_start(const cc_broker *broker, json_t *body, const char *default_tee,
                                  cc_sandbox **out, cc_error *err);

/* Dropping the last reference ends the sandbox, and waits for that. */
cc_sandbox *cc_sandbox_retain(cc_sandbox *sandbox);
void cc_sandbox_release(cc_sandbox *sandbox);
CC_DEFINE_DROP(cc_sandbox, cc_sandbox_release)

const char *cc_sandbox_id(const cc_sandbox *sandbox);
const cc_spec *cc_sandbox_spec(const cc_sandbox *sandbox);

/* Descriptors that become readable, and stay so: when the launch has succeeded or failed, and when
 * the VM is gone. */
int cc_sandbox_settled_fd(const cc_sandbox *sandbox);
int cc_sandbox_ended_fd(const cc_sandbox *sandbox);

/* False once it is ending, with the cause. */
CC_MUST_USE bool cc_sandbox_check(cc_sandbox *sandbox, cc_error *err);

/* Begins to end it. The first cause given is the one that is kept. */
void cc_sandbox_end(cc_sandbox *sandbox, const char *cause);

/* Appends the attestation record as JSON. This and the next fail until the guest is accepted. */
CC_MUST_USE bool cc_sandbox_attestation(cc_sandbox *sandbox, cc_buffer *out, cc_error *err);

/* A socket that is joined to a new stream. Closing it cancels the stream. */
CC_MUST_USE bool cc_sandbox_open(cc_sandbox *sandbox, cc_service service, int *out, cc_error *err);

#endif
