/* A guest's first command takes several times as long as its second, for reading and checking the
 * shell. So a pooled guest runs one that does nothing. */
#ifndef CC_BROKER_SANDBOX_REHEARSAL_H
#define CC_BROKER_SANDBOX_REHEARSAL_H

#include "host/broker/sandbox/guest.h"

/* Only with a built-in image: another's shell might stay behind, and hold files that the sandbox is
 * then to have hidden. */
CC_MUST_USE bool cc_guest_rehearse(cc_guest *guest, cc_error *err);

#endif
