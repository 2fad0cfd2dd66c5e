/* The layers that confine.c puts together, in the order of use. */
#ifndef CC_HOST_LAUNCHER_CONFINE_LAYERS_H
#define CC_HOST_LAUNCHER_CONFINE_LAYERS_H

#include "host/launcher/confine/confine.h"

typedef struct {
    bool from_root; /* Otherwise these are the caller's own ids. */
    uid_t uid;
    gid_t gid;
} cc_account;

/* The first folder of sockets in reach, or NULL. */
static inline const char *cc_confinement_sockets(const cc_confinement *confinement) {
    for (size_t i = 0; i < confinement->reach_count; i++) {
        if (confinement->reach[i].kind == CC_REACH_SOCKETS) {
            return confinement->reach[i].path;
        }
    }
    return NULL;
}

/* In the parent. */

/* For root, the user that $CC_QEMU_USER names, by default nobody. */
CC_MUST_USE bool cc_account_choose(cc_account *out, cc_error *err);

/* Makes a cgroup v2 with the limits, and opens its cgroup.procs. It goes in $CC_CGROUP, or else
 * beside the caller's own. */
CC_MUST_USE bool cc_cgroup_make(cc_janitor *cgroup, const cc_limits *limits, int *procs,
                                cc_error *err);

/* In the child. */

/* In new namespaces: replaces the root with a read-only one that holds only what is in reach. */
CC_MUST_USE bool cc_namespaces_furnish(const cc_confinement *confinement, const cc_account *account,
                                       cc_error *err);

/* Gives up all capabilities. Says in `state` whether the process has ceased to be root. */
CC_MUST_USE bool cc_account_assume(const cc_account *account, const cc_confinement *confinement,
                                   cc_protection_state *state, cc_error *err);

/* These two need no_new_privs, and the descriptors in their final places. */
CC_MUST_USE bool cc_landlock_apply(const cc_confinement *confinement, cc_error *err);
CC_MUST_USE bool cc_seccomp_apply(const cc_confinement *confinement, cc_error *err);

#endif
