/* What the owner asks for when creating a sandbox: the body of POST /sandboxes, checked. */
#ifndef CC_BROKER_SPEC_H
#define CC_BROKER_SPEC_H

#include "host/link/vm.h"

#define CC_SPEC_TIMEOUT_MAX_S (30 * 24 * 3600)
#define CC_SPEC_DEFAULT_TIMEOUT_S 300
#define CC_SPEC_DEFAULT_MEMORY_MIB 512
#define CC_SPEC_VARIABLES_MAX 256
#define CC_SPEC_METADATA_MAX 64 /* Pairs, of at most CC_SPEC_TEXT_MAX bytes each side. */
#define CC_SPEC_PATHS_MAX 64
#define CC_SPEC_TEXT_MAX 1024
#define CC_SPEC_THREAD_MAX 128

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
    /* Which guest it needs. */
    const char *image;    /* Its name. */
    const char *tenant;   /* Who looks the image up, and the id that was found. */
    const char *image_id; /* These two are filled in by whoever reads the spec. */
    const char *release;
    cc_tee tee;
    cc_accel accel;
    cc_vmm vmm;
    uint32_t cpus;
    uint32_t memory_mib;
    uint32_t disk_mib; /* 0: the default for its memory. */
    uint32_t boot_timeout_s;

    /* Where: only the operator may give these. */
    const char *via;              /* A shell command that runs its arguments on the host. */
    const char *launcher_cwd;     /* Where the launcher, or `via`, is started. */
    json_t *launcher_environment; /* An array of "NAME=value", in place of the broker's own. */
    const char *dump;             /* Where a local launcher saves the guest's memory. */
    cc_fault fault;

    json_t *pool; /* False: boot a guest. True, for the operator: pool one even with --pool 0. */

    uint32_t timeout_s;
    uint32_t idle_timeout_s; /* 0: it never pauses for being idle. */
    bool auto_pause;
    bool auto_pause_memory;
    bool auto_resume;
    bool recover;  /* When it loses its guest, it goes back to its latest snapshot unasked. */
    bool attached; /* It ends when the connection that created it does. */

    const char *thread;
    json_t *metadata;  /* An object of strings. */
    json_t *variables; /* An object of strings. */
    json_t *secrets;   /* An array of names. */
    json_t *read_only; /* Arrays of absolute paths. */
    json_t *hidden;
    json_t *network;        /* E2B's object. */
    json_t *allow_internet; /* E2B's allow_internet_access: true or false. */
    json_t *allow;          /* cc.allow, an array. */
    json_t *tools;          /* cc.tools, an array. */
    bool public_traffic;    /* Its ports need no token. */
} cc_spec;

/* Unknown keys are errors, and so is a body without cc.tee. */
CC_MUST_USE bool cc_spec_read(json_t *body, cc_spec *out, cc_error *err);

/* A request for a guest that could serve `spec`, with nothing of its session. Two specs that
 * need the same guest give equal ones. */
CC_MUST_USE bool cc_spec_strip(const cc_spec *spec, json_t **out, cc_error *err);

/* Leaves *value alone if the key is absent or null. */
CC_MUST_USE bool cc_spec_read_number(const json_t *object, const char *key, uint32_t min,
                                     uint32_t max, uint32_t *value, cc_error *err);

/* Reads just "vmm", "cpus" and "memoryMB" of `json` into `spec`, with their defaults. */
CC_MUST_USE bool cc_spec_read_shape(json_t *json, cc_spec *spec, cc_error *err);

#define CC_SHAPE_SIZE 64

/* What RTMR0 depends on, as text: "--vmm qemu --cpus 1 --memory 512M". Returns `out`. */
char *cc_spec_shape(const cc_spec *spec, char out[CC_SHAPE_SIZE]);

#endif
