/* A lease lets a launcher keep its VM while no broker is there, and dial one until it is. The
 * credential is good for one launch alone. It keeps strangers from taking that launch's place, and
 * no more: the guest is trusted for its evidence. docs/link.md has the protocol. */
#ifndef CC_HOST_LINK_LEASE_H
#define CC_HOST_LINK_LEASE_H

#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"

#define CC_LEASE_MAX_S 86400

typedef struct {
    uint8_t bytes[32];
} cc_link_credential;

typedef struct {
    uint32_t seconds; /* 0: there is no lease, and the VM ends with the link. */
    cc_path address;  /* The absolute path of a Unix socket. */
    cc_link_credential credential;
} cc_lease;

/* These do no I/O. */
CC_MUST_USE bool cc_lease_decode(cc_bytes payload, cc_lease *out, cc_error *err);
CC_MUST_USE bool cc_lease_decode_hello(cc_bytes payload, cc_link_credential *out, cc_error *err);

/* The broker's end. A lease goes before the launch. */
CC_MUST_USE bool cc_lease_grant(int link, const cc_lease *lease, cc_deadline deadline,
                                cc_error *err);

/* Replaces the socket at `address` with a listening one. */
CC_MUST_USE bool cc_lease_listen(const char *address, int *out, cc_error *err);
CC_MUST_USE bool cc_lease_read_hello(int link, cc_deadline deadline, cc_link_credential *out,
                                     cc_error *err);
CC_MUST_USE bool cc_lease_answer(int link, bool keep, cc_deadline deadline, cc_error *err);

/* The launcher's end. Dials until a broker answers, and fails unless that one wants the VM: also
 * when the lease runs out, the socket's folder is gone, `signals` is readable or `port` hangs up.
 */
CC_MUST_USE bool cc_lease_redial(const cc_lease *lease, int signals, int port, int *link,
                                 cc_error *err);

#endif
