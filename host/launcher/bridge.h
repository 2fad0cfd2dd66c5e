/* Stands between a broker and a command, such as `ssh host cc-launch`, whose link must stay open
 * while no broker is running. It takes the lease, and passes on all that follows. */
#ifndef CC_HOST_LAUNCHER_BRIDGE_H
#define CC_HOST_LAUNCHER_BRIDGE_H

#include "common/error.h"

/* Returns when the command has ended. The caller leads its process group, which is killed if the
 * command outlasts its link. Takes over the process's handling of signals. */
CC_MUST_USE bool cc_bridge_serve(int link_in, int link_out, char *const *argv, cc_error *err);

#endif
