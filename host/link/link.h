/* The link between a broker and cc-launch: a short exchange of frames, then the raw bytes of the
 * guest's port. docs/link.md has the protocol. Neither end trusts the other, and neither reads a
 * byte past its last frame. Each call blocks; calls on different links may run in parallel. */
#ifndef CC_HOST_LINK_LINK_H
#define CC_HOST_LINK_LINK_H

#include "host/link/lease.h"
#include "host/link/vm.h"

#define CC_LINK_VERSION 1
#define CC_LINK_COLLATERAL_MAX 16

/* What a launcher does to keep a guest that has broken into QEMU away from the host. */
typedef enum {
    CC_PROTECTION_UNPRIVILEGED,
    CC_PROTECTION_SECCOMP,
    CC_PROTECTION_LANDLOCK,
    CC_PROTECTION_NAMESPACES,
    CC_PROTECTION_NO_NETWORK,
    CC_PROTECTION_CGROUP,
    CC_PROTECTION_COUNT,
} cc_protection;

const char *cc_protection_name(cc_protection protection);

typedef struct {
    bool applied;
    char reason[160]; /* Why it is unavailable, safe to print; "" when applied. */
} cc_protection_state;

/* Cuts and cleans `reason`. */
void cc_protection_set_unavailable(cc_protection_state *state, const char *reason);

/* What the launcher says of a running VM. Nothing in it is proven. */
typedef struct {
    cc_accel accel; /* KVM or TCG. */
    cc_protection_state protections[CC_PROTECTION_COUNT];
    /* For a simulated TEE, and refused for a real one: the development root certificate, and the
     * files that a vendor's service would supply, as the verifier takes them. */
    cc_buffer root;
    cc_buffer collateral[CC_LINK_COLLATERAL_MAX];
    size_t collateral_count;
} cc_link_started;

/* `CC_AUTO(cc_link_started) started = {0};` */
void cc_link_started_drop(cc_link_started *started);

/* The broker's end. */

/* Has the launcher at the other end of the socket `fd` start `vm`. It sends those of `paths` (by
 * role; NULL for an absent root) that the launcher lacks, each at most once. On success `fd` is
 * the guest's port, and closing it ends the VM, unless that has a lease. The launcher's own refusal
 * comes back as CC_ERR_LIMIT when its host is full and as CC_ERR_UNAVAILABLE otherwise, with its
 * text cleaned. */
CC_MUST_USE bool cc_link_launch(int fd, const cc_vm *vm, const char *const paths[CC_VM_FILE_COUNT],
                                cc_deadline deadline, cc_link_started *out, cc_error *err);

/* The launcher's end, in the order of use. `in` and `out` may be one socket. */

/* Leaves *lease alone if the broker grants none. */
CC_MUST_USE bool cc_link_read_launch(int in, cc_deadline deadline, cc_lease *lease, cc_vm *vm,
                                     cc_error *err);

/* For a bridge, which leaves the launch to the launcher behind it. */
CC_MUST_USE bool cc_link_read_lease(int in, cc_deadline deadline, cc_lease *lease, cc_error *err);

/* Asks for one file, and writes it to `sink`. Fails unless size and digest are the described ones;
 * `sink` then holds bytes that must not be used. `idle_ms` bounds the wait for each piece. */
CC_MUST_USE bool cc_link_fetch_file(int in, int out, const cc_vm_file *file, int sink,
                                    int64_t idle_ms, cc_error *err);

/* One of these two ends the exchange. */
CC_MUST_USE bool cc_link_write_started(int out, const cc_link_started *started,
                                       cc_deadline deadline, cc_error *err);
CC_MUST_USE bool cc_link_write_error(int out, const cc_error *cause, cc_deadline deadline,
                                     cc_error *err);

#endif
