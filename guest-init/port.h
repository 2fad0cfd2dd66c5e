/* The virtio-serial port: the guest's only way out. The host reads and writes all of it. */
#ifndef CC_GUEST_PORT_H
#define CC_GUEST_PORT_H

#include "common/error.h"

/* Waits up to 30 s for the port to appear and for the host to be attached to it. */
CC_MUST_USE bool cc_port_open(int *out, cc_error *err);

/* Says in the clear why there will be no TLS. Only for use before anything was received. */
void cc_port_report_failure(int port, const cc_error *cause);

/* Waits up to 10 s for the host to hang up, so that a reset does not lose the last bytes. */
void cc_port_linger(int port);

#endif
