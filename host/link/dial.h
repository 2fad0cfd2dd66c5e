/* How a launcher finds a broker that wants its VM. */
#ifndef CC_HOST_LINK_DIAL_H
#define CC_HOST_LINK_DIAL_H

#include "host/link/lease.h"

/* For a launcher that has no link yet. `lease` comes as its ticket, and becomes the lease that the
 * broker grants, which may be none. */
CC_MUST_USE bool cc_dial_first(cc_lease *lease, int *link, cc_error *err);

/* Dials until a broker answers, and fails unless that one wants the VM: also when the lease runs
 * out, `signals` is readable, `port` hangs up, or the folder of the only address is gone. */
CC_MUST_USE bool cc_dial_again(const cc_lease *lease, int signals, int port, int *link,
                               cc_error *err);

/* Whether the broker at the other end of `link` has stopped running, while its machine keeps its
 * connections open. If so, finding out takes the lease's time of silence. */
bool cc_dial_finds_stalled(const cc_lease *lease, int link);

/* Connects to the Unix socket at an absolute path. The result does not block. */
CC_MUST_USE bool cc_dial_path(const char *path, int *out, cc_error *err);

#endif
