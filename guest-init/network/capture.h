/* Turns every outbound TCP connection of a network namespace towards one listening socket. */
#ifndef CC_GUEST_NETWORK_CAPTURE_H
#define CC_GUEST_NETWORK_CAPTURE_H

#include "common/error.h"

/* The workload's own address, where it also finds the name server. */
#define CC_CAPTURE_ADDRESS 0xa9fe0015
#define CC_CAPTURE_ADDRESS_TEXT "169.254.0.21"

/* The loopback interface is up. A socket accepted from `listener` has, as its own
 * address, the one that the workload dialled. `resolver` is UDP port 53. Neither blocks. */
CC_MUST_USE bool cc_capture_start(int *listener, int *resolver, cc_error *err);

#endif
