/* The contents of a regular file, in either direction, as CC_CALL_DATA frames. */
#ifndef CC_GUEST_SUPERVISOR_TRANSFER_H
#define CC_GUEST_SUPERVISOR_TRANSFER_H

#include "guest-init/supervisor/job.h"

cc_work cc_transfer_read;
cc_work cc_transfer_write;

#endif
