/* Carries bytes between the link and the guest's port, in fixed memory, until either ends. */
#ifndef CC_HOST_LAUNCHER_RELAY_H
#define CC_HOST_LAUNCHER_RELAY_H

#include "host/launcher/machine.h"
#include "host/launcher/uart.h"

typedef enum {
    CC_RELAY_LINK_CLOSED,
    CC_RELAY_GUEST_ENDED, /* And all that it wrote has been passed on. */
    CC_RELAY_SIGNALLED,
} cc_relay_end;

/* Makes the link non-blocking. `signals` becoming readable ends the relay. With a lease, a link
 * that closes is replaced, under the same descriptors, by the next broker that wants the VM. */
CC_MUST_USE bool cc_relay_run(int link_in, int link_out, const cc_lease *lease, cc_machine *machine,
                              cc_uart *uart, int signals, cc_relay_end *end, cc_error *err);

/* Blocks SIGHUP, SIGINT and SIGTERM, and gives a descriptor that is readable once one has come. */
CC_MUST_USE bool cc_relay_catch_signals(int *signals, cc_error *err);

#endif
