/* The guest's half of the opening. Before it knows its broker, a guest answers one challenge, and
 * afterwards only that deployment's. So no stranger can wear out the security processor's patience
 * through it. */
#ifndef CC_GUEST_OPENING_H
#define CC_GUEST_OPENING_H

#include "common/channel/tls.h"
#include "common/json.h"

typedef struct {
    int64_t time_ms;
    json_t *disks; /* The caller's to free. */
} cc_session;

/* What evidence is bound to. */
typedef struct {
    cc_public_key ca; /* The one that this VM's launch names. */
    cc_public_key own_key;
    uint8_t exporter[CC_EXPORTER_SIZE];
} cc_peer;

/* Fails if the kernel offers no report interface. */
CC_MUST_USE bool cc_opening_check_device(cc_error *err);

/* Takes the challenge, refuses a broker that this VM's launch does not name, sends evidence. */
CC_MUST_USE bool cc_opening_attest(SSL *tls, cc_peer *peer, cc_error *err);

CC_MUST_USE bool cc_opening_receive_session(SSL *tls, cc_session *out, cc_error *err);

/* The whole opening on a later connection, whose broker must have the CA of `peer`. */
CC_MUST_USE bool cc_opening_repeat(SSL *tls, cc_peer *peer, cc_error *err);

/* Answers the challenge on a stream of the connection that `peer` describes. */
void cc_opening_renew(int stream, const cc_peer *peer);

void cc_opening_report_failure(SSL *tls, const cc_error *cause);

#endif
