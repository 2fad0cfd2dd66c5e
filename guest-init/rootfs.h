/* The workload's file tree: the verified image, under a writable layer in guest memory. */
#ifndef CC_GUEST_ROOTFS_H
#define CC_GUEST_ROOTFS_H

#include "guest-init/verity.h"

/* Where the supervisor's program is, once the tree has been entered. */
#define CC_ROOTFS_SUPERVISOR "/.cc/supervisor"

/* As the guest's root: mounts the tree, with the image's owners mapped into `user_namespace`,
 * whose root is `root_id` outside. */
CC_MUST_USE bool cc_rootfs_assemble(const cc_verity_image *image, int user_namespace,
                                    unsigned root_id, cc_error *err);

/* As the root of that user namespace: takes a mount namespace that holds this tree alone, with a
 * /proc, and a /dev of harmless devices. */
CC_MUST_USE bool cc_rootfs_enter(cc_error *err);

#endif
