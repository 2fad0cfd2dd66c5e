/* Predicts the registers of a guest that QEMU boots directly into a kernel. No I/O, thread-safe. */
#ifndef CC_ATTESTATION_MEASURE_MEASURE_H
#define CC_ATTESTATION_MEASURE_MEASURE_H

#include "attestation/measure/tee.h"
#include "common/bytes.h"

#define CC_REGISTER_SIZE 48
#define CC_MEASURE_MAX_VCPUS 512
#define CC_MEASURE_MAX_CMDLINE 2000 /* Linux keeps 2047 bytes, and OVMF adds some. */
#define CC_MEASURE_MAX_FIRMWARE ((size_t)16 << 20)
#define CC_MEASURE_MAX_FILE ((size_t)512 << 20) /* A kernel or an initramfs. */

/* What is booted. Everything is borrowed. */
typedef struct {
    cc_bytes firmware;
    cc_bytes kernel; /* For TDX, a bzImage with the EFI stub. */
    cc_bytes initramfs;
    const char *cmdline; /* As given to QEMU's -append. */
} cc_boot;

typedef struct {
    uint8_t measurement[CC_REGISTER_SIZE]; /* SNP's launch digest, or TDX's MRTD. */
    uint8_t rtmr1[CC_REGISTER_SIZE];       /* The kernel. Zero for SNP. */
    uint8_t rtmr2[CC_REGISTER_SIZE];       /* The command line and initramfs. Zero for SNP. */
} cc_registers;

/* Refuses a command line that is too long, or not printable ASCII. cc_measure() does so too. */
CC_MUST_USE bool cc_measure_check_cmdline(const char *cmdline, cc_error *err);

/* A simulated TEE is measured as the real one is. SNP guests have the CPU signature of EPYC-v4;
 * TDX's registers do not depend on `vcpus`. Firmware that would not verify or measure the kernel
 * is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_measure(cc_tee tee, const cc_boot *boot, uint32_t vcpus, cc_registers *out,
                            cc_error *err);

/* The same for every vCPU count up to `vcpus`, at the cost of one: out[n - 1] is for n vCPUs. */
CC_MUST_USE bool cc_measure_series(cc_tee tee, const cc_boot *boot, uint32_t vcpus,
                                   cc_registers *out, cc_error *err);

/* RTMR0 of a simulated TDX guest, which like the real one changes with the VM's shape: zeros,
 * extended once by the SHA-384 of the text "cc-sandbox simulated RTMR0 v1 vcpus=N memory_mib=N".
 * Hardware never gives this value; there RTMR0 has to be enrolled. */
CC_MUST_USE bool cc_measure_simulated_rtmr0(uint32_t vcpus, uint64_t memory_mib,
                                            uint8_t out[CC_REGISTER_SIZE], cc_error *err);

#endif
