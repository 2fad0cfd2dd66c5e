/* What the owner asks for when creating a sandbox: the body of POST /sandboxes, checked. */
#ifndef CC_BROKER_SPEC_H
#define CC_BROKER_SPEC_H

#include "host/link/vm.h"

#define CC_SPEC_TIMEOUT_MAX_S (30 * 24 * 3600)
#define CC_SPEC_VARIABLES_MAX 256

/* A way to go wrong on purpose, so that selftest sees the refusal. None relaxes a check. */
typedef enum {
    CC_FAULT_NONE,
    CC_FAULT_INITRAMFS,
    CC_FAULT_CMDLINE,
    CC_FAULT_DEBUG,
    CC_FAULT_VMPL,
    CC_FAULT_OLD_TCB,
    CC_FAULT_REVOKED,
    CC_FAULT_OTHER_BROKER,
    CC_FAULT_REPLAY,
    CC_FAULT_OTHER_CONNECTION,
    CC_FAULT_LAUNCH_REUSED,
    CC_FAULT_COUNT,
} cc_fault;

/* Everything is borrowed from the JSON that it was read from. Pointers but `image` may be NULL. */
typedef struct {
    const char *image;
    const char *release;
    cc_tee tee;
    cc_accel accel;
    cc_vmm vmm;
    uint32_t cpus;
    uint32_t memory_mib;
    uint32_t timeout_s;
    uint32_t boot_timeout_s;
    bool attached;     /* It ends when the connection that created it does. */
    json_t *variables; /* An object of strings. */
    json_t *secrets;   /* An array of names. */

    const char *via;              /* A shell command that runs its arguments on the host. */
    const char *launcher_cwd;     /* Where the launcher, or `via`, is started. */
    json_t *launcher_environment; /* An array of "NAME=value", in place of the broker's own. */
    const char *dump;             /* Where a local launcher saves the guest's memory. */
    cc_fault fault;
} cc_spec;

/* `default_tee` may be NULL. Unknown keys are errors. */
CC_MUST_USE bool cc_spec_read(json_t *body, const char *default_tee, cc_spec *out, cc_error *err);

/* Reads just "vmm", "cpus" and "memoryMB" of `json` into `spec`, with their defaults. */
CC_MUST_USE bool cc_spec_read_shape(json_t *json, cc_spec *spec, cc_error *err);

#define CC_SHAPE_SIZE 64

/* What RTMR0 depends on, as text: "--vmm qemu --cpus 1 --memory 512M". Returns `out`. */
char *cc_spec_shape(const cc_spec *spec, char out[CC_SHAPE_SIZE]);

#endif
