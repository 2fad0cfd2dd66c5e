/* The guest's half of the opening. A guest answers one challenge in its life, so no peer can wear
 * out the security processor's patience through it. */
#ifndef CC_GUEST_OPENING_H
#define CC_GUEST_OPENING_H

#include "common/channel/tls.h"
#include "common/json.h"

typedef struct {
    int64_t time_ms;
    json_t *disks; /* The caller's to free. */
} cc_session;

/* Fails if the kernel offers no report interface. */
CC_MUST_USE bool cc_opening_check_device(cc_error *err);

/* Takes the challenge, refuses a broker that this VM's launch does not name, sends evidence. */
CC_MUST_USE bool cc_opening_attest(SSL *tls, cc_error *err);

CC_MUST_USE bool cc_opening_receive_session(SSL *tls, cc_session *out, cc_error *err);
void cc_opening_report_failure(SSL *tls, const cc_error *cause);

#endif
