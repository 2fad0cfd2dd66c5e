/* The SEV-SNP launch digest, for any CPU model and for other VMMs than QEMU. */
#ifndef CC_ATTESTATION_MEASURE_SNP_LAUNCH_H
#define CC_ATTESTATION_MEASURE_SNP_LAUNCH_H

#include "attestation/measure/measure.h"
#include "attestation/measure/snp_vmsa.h"

/* The digest for n vCPUs is one step on from that for n - 1, so this gives all of them: out[n - 1]
 * for each n up to `vcpus`. With `kernel_hashes` false only boot->firmware is measured, as in a VM
 * that boots from a disk. `out` may be partly written on failure. */
CC_MUST_USE bool cc_snp_launch_digests(const cc_boot *boot, bool kernel_hashes,
                                       const cc_snp_cpu *cpu, uint32_t vcpus, cc_registers *out,
                                       cc_error *err);

#endif
