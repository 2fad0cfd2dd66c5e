/* Saves and restores the scratch disk, as the plain blocks of its file system. */
#ifndef CC_GUEST_CONTROL_DISK_H
#define CC_GUEST_CONTROL_DISK_H

#include "guest-init/control/parts.h"
#include "guest-init/scratch.h"

/* Sends the part, and notes the disk's state under `id`. The workload must not be running. */
CC_MUST_USE bool cc_disk_save(cc_scratch *scratch, cc_parts *parts, const char *id,
                              const char *base, cc_error *err);

/* Writes the part to the unmounted disk, and stops at the frame that follows it. */
CC_MUST_USE bool cc_disk_restore(cc_scratch *scratch, cc_parts *parts, const char *id,
                                 cc_error *err);

#endif
