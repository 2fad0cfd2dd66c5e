/* The doctor's checks. Each adds its findings to the report. */
#ifndef CC_HOST_DOCTOR_CHECKS_H
#define CC_HOST_DOCTOR_CHECKS_H

#include "host/doctor/doctor.h"

#define CC_FIX_BACKPORTS "apt-get install -t trixie-backports "

typedef struct {
    const char *root;
    cc_tee tee;
    cc_vmm vmm;
    cc_doctor_report *report;
} cc_exam;

/* `fix` is dropped when the status is CC_DOCTOR_OK. */
__attribute__((format(printf, 5, 6))) void cc_exam_add(const cc_exam *exam, const char *name,
                                                       cc_doctor_status status, const char *fix,
                                                       const char *found_format, ...);

bool cc_exam_exists(const cc_exam *exam, const char *path);

/* Whether a boolean parameter under /sys/module is set. */
bool cc_exam_is_on(const cc_exam *exam, const char *parameter);

static inline cc_doctor_status cc_exam_require(bool holds) {
    return holds ? CC_DOCTOR_OK : CC_DOCTOR_FAILED;
}

typedef struct {
    unsigned long major, minor;
} cc_version;

/* Reads "MAJOR.MINOR" from the front of `text`; 0.0 if it is not there. */
cc_version cc_version_parse(const char *text);
bool cc_version_at_least(cc_version version, cc_version least);

/* TDX on an Intel processor, and otherwise SNP. */
cc_tee cc_exam_vendor_tee(const char *root);

/* Machine, CPU, kernel, BIOS, KVM, and the security processor or the quote service. Returns false
 * if this is not the right kind of machine, so that further checks would be noise. */
bool cc_exam_platform(const cc_exam *exam);

void cc_exam_accelerator(const cc_exam *exam);
void cc_exam_key_slots(const cc_exam *exam);
void cc_exam_qemu(const cc_exam *exam);
void cc_exam_libvirt(const cc_exam *exam);
void cc_exam_apparmor(const cc_exam *exam);
void cc_exam_firmware(const cc_exam *exam, const char *path);

#endif
