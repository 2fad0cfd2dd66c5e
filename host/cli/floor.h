/* The floor of a cold start: bare QEMU boots the same kernel, with the same command line and
 * machine, into an init that writes one byte to its port at once. */
#ifndef CC_HOST_CLI_FLOOR_H
#define CC_HOST_CLI_FLOOR_H

#include "attestation/release/release.h"

typedef struct {
    cc_tee tee;
    const char *release_folder;
    const char *accel; /* "kvm" or "tcg". */
    long long cpus;
    long long memory_mib;
} cc_floor;

/* The time from starting QEMU to that byte. */
CC_MUST_USE bool cc_floor_boot(const cc_floor *floor, int64_t *elapsed_ns, cc_error *err);

/* `CC_AUTO(cc_floor_guest) guest = {.port = -1};` */
typedef struct {
    pid_t pid;
    int port;
    int64_t boot_ns;
} cc_floor_guest;

/* Boots INIT-initramfs in the same way, and leaves it running after its first byte. */
CC_MUST_USE bool cc_floor_start(const cc_floor *floor, const char *init, cc_floor_guest *out,
                                cc_error *err);
void cc_floor_guest_drop(cc_floor_guest *guest);

#endif
