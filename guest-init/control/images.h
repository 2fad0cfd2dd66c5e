/* CRIU's image files, and the supervisor's program, as parts. The files pass through the reserved
 * blocks of the scratch disk, out of the workload's reach, and so need no memory of their own. */
#ifndef CC_GUEST_CONTROL_IMAGES_H
#define CC_GUEST_CONTROL_IMAGES_H

#include "guest-init/control/parts.h"
#include "guest-init/scratch.h"

#define CC_IMAGES CC_SCRATCH "/images"

CC_MUST_USE bool cc_images_send(cc_parts *parts, cc_error *err);

/* Starts at a part's name, and stops at the end. The supervisor replaces this release's. */
CC_MUST_USE bool cc_images_receive(cc_parts *parts, cc_error *err);

/* Creates in `folder` the files that the part "images" holds. */
CC_MUST_USE bool cc_images_unpack(cc_bytes bundle, int folder, cc_error *err);

#endif
