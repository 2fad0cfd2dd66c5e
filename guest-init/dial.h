/* Connects a stream to a TCP port of the workload's loopback (docs/channel.md). */
#ifndef CC_GUEST_DIAL_H
#define CC_GUEST_DIAL_H

#include "guest-init/init.h"

cc_init_service cc_dial_serve;

#endif
