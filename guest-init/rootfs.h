/* The workload's file tree: the verified image, under a writable layer on the scratch disk. */
#ifndef CC_GUEST_ROOTFS_H
#define CC_GUEST_ROOTFS_H

#include "guest-init/scratch.h"

/* The workload's ids 0 to 65535 start here in the guest, where they own nothing else. */
#define CC_WORKLOAD_ROOT_ID 100000

/* The tree as cc-init sees it, without its mounts. Keep nothing in it open: a restore replaces it.
 */
#define CC_ROOTFS "/workload"

/* A folder of cc-init's that the workload can read as /.cc. */
#define CC_ROOTFS_GIVEN "/given"
#define CC_ROOTFS_SUPERVISOR "/supervisor"
#define CC_ROOTFS_EMPTY_FILE "/empty-file"
#define CC_ROOTFS_EMPTY_FOLDER "/empty-folder"

/* The mounts that cc-init lends the workload, parents first. A restored one gets the new guest's.
 */
typedef struct {
    const char *source;
    const char *target;
} cc_lent_mount;
#define CC_LENT_MOUNT_COUNT 4
extern const cc_lent_mount cc_lent_mounts[CC_LENT_MOUNT_COUNT];

/* Once, as the guest's root: mounts the image, with its owners mapped as in `user_namespace`. */
CC_MUST_USE bool cc_rootfs_prepare(json_t *verity, int user_namespace, cc_error *err);

/* As the guest's root, while the scratch disk is mounted. */
CC_MUST_USE bool cc_rootfs_mount(cc_error *err);
CC_MUST_USE bool cc_rootfs_unmount(cc_error *err);

/* Empties /dev/shm, as a new boot would. */
CC_MUST_USE bool cc_rootfs_forget_shared_memory(cc_error *err);

/* As the workload's root: takes a mount namespace that holds this tree alone, with a /proc, and a
 * /dev of harmless devices. */
CC_MUST_USE bool cc_rootfs_enter(cc_error *err);

#endif
