/* Says whether this host can launch a kind of VM, and how to fix what is missing.
 * It reads /proc, /sys and /dev without opening any device, and runs `qemu-system-x86_64`. */
#ifndef CC_HOST_DOCTOR_DOCTOR_H
#define CC_HOST_DOCTOR_DOCTOR_H

#include "host/link/vm.h"

#define CC_DOCTOR_CHECKS_MAX 16

typedef enum {
    CC_DOCTOR_OK,
    CC_DOCTOR_WARNING,
    CC_DOCTOR_FAILED
} cc_doctor_status;

typedef struct {
    const char *name; /* Static: "cpu", "bios", "kernel", ... */
    cc_doctor_status status;
    char found[256];
    char fix[512]; /* "" when there is nothing to fix. */
} cc_doctor_check;

typedef struct {
    cc_tee tee; /* The one that was examined. */
    cc_doctor_check checks[CC_DOCTOR_CHECKS_MAX];
    size_t count;
} cc_doctor_report;

/* All zero examines this host for the TEE of its processor's vendor, with plain QEMU. */
typedef struct {
    const cc_tee *tee;    /* NULL: SNP or TDX, by the processor. */
    cc_vmm vmm;           /* A missing libvirt fails only for CC_VMM_LIBVIRT. */
    const char *firmware; /* The file that would be booted. NULL: the check is left out. */
    const char *root;     /* A recorded tree to examine in place of "/"; NULL for this host. */
} cc_doctor_options;

void cc_doctor_examine(const cc_doctor_options *options, cc_doctor_report *out);

/* No check failed. */
bool cc_doctor_passed(const cc_doctor_report *report);

/* Append the report as lines for people, or as one JSON object and a newline. */
CC_MUST_USE bool cc_doctor_format_text(const cc_doctor_report *report, cc_buffer *out,
                                       cc_error *err);
CC_MUST_USE bool cc_doctor_format_json(const cc_doctor_report *report, cc_buffer *out,
                                       cc_error *err);

/* The hardware TEE that this host can launch. Without one it fails with CC_ERR_UNAVAILABLE, and
 * the message gives the first thing missing and its fix; the caller adds how to simulate. */
CC_MUST_USE bool cc_doctor_detect(cc_tee *out, cc_error *err);

/* The same for one TEE, leaving out the checks that run a program. */
CC_MUST_USE bool cc_doctor_check_platform(cc_tee tee, cc_vmm vmm, cc_error *err);

#endif
