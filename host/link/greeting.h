/* What a launcher that has dialled and a broker say before the link is the guest's: one frame each
 * way. Over TCP those two are inside TLS, which then stops. A process that uses this ignores
 * SIGPIPE. */
#ifndef CC_HOST_LINK_GREETING_H
#define CC_HOST_LINK_GREETING_H

#include "common/channel/tls.h"
#include "host/link/messages.h"

/* `CC_AUTO(cc_greeting) greeting = {.link = fd};` owns the socket, until that is moved out. */
typedef struct {
    int link;
    SSL *tls;
} cc_greeting;

void cc_greeting_drop(cc_greeting *greeting);

/* The launcher's end. With a `ca`, nothing is sent to a broker that it did not certify. The answer
 * borrows from `storage`. */
CC_MUST_USE bool cc_greeting_call(cc_greeting *greeting, const cc_public_key *ca,
                                  const cc_link_hello *hello, cc_deadline deadline,
                                  cc_buffer *storage, cc_frame *answer, cc_error *err);

/* The broker's end. `context` is NULL on a Unix socket. */
CC_MUST_USE bool cc_greeting_hear(cc_greeting *greeting, SSL_CTX *context, cc_deadline deadline,
                                  cc_link_hello *out, cc_error *err);

/* KEEP or DESTROY, with no payload; or LEASE. It never blocks. */
CC_MUST_USE bool cc_greeting_answer(cc_greeting *greeting, cc_link_type type, const json_t *payload,
                                    cc_error *err);

#endif
