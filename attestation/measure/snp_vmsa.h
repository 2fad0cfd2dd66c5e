/* The initial state of an SEV-SNP vCPU: its VM save area, which is measured at launch. */
#ifndef CC_ATTESTATION_MEASURE_SNP_VMSA_H
#define CC_ATTESTATION_MEASURE_SNP_VMSA_H

#include "attestation/measure/ovmf.h"

#define CC_SNP_BOOT_EIP 0xFFFFFFF0U
#define CC_SNP_SIGNATURE_EPYC_V4 0x00800F12U

typedef enum {
    CC_SNP_VMM_QEMU,
    CC_SNP_VMM_EC2,
    CC_SNP_VMM_GCE
} cc_snp_vmm;

typedef struct {
    cc_snp_vmm vmm;
    uint32_t signature; /* CPUID 1, EAX. Only QEMU puts it in the state. */
    uint64_t features;  /* SEV_FEATURES: bit 0 is SNP itself, bit 5 is DebugSwap. */
} cc_snp_cpu;

/* What cc-launch asks of QEMU. */
#define CC_SNP_CPU_DEFAULT ((cc_snp_cpu){CC_SNP_VMM_QEMU, CC_SNP_SIGNATURE_EPYC_V4, 1})

/* Both fail with CC_ERR_USAGE. A model is one of QEMU's, such as EPYC-Milan or EPYC-Genoa-v1. */
CC_MUST_USE bool cc_snp_vmm_parse(const char *name, cc_snp_vmm *out, cc_error *err);
CC_MUST_USE bool cc_snp_model_signature(const char *model, uint32_t *out, cc_error *err);

void cc_snp_vmsa(const cc_snp_cpu *cpu, uint32_t eip, uint8_t page[CC_PAGE_SIZE]);

#endif
