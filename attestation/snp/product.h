/* EPYC generations as AMD's key service names them, and the layout of their TCB versions. */
#ifndef CC_ATTESTATION_SNP_PRODUCT_H
#define CC_ATTESTATION_SNP_PRODUCT_H

#include "attestation/snp/report.h"

#define CC_SNP_TCB_TEXT_SIZE 80

const char *cc_snp_product_name(cc_snp_product product);
const char *cc_snp_component_name(cc_snp_component component);

/* These return CC_SNP_PRODUCT_COUNT for an unknown one. Bergamo and Siena are Genoa. A name is
 * read up to its first '-', in either case. */
cc_snp_product cc_snp_product_named(const char *name);
cc_snp_product cc_snp_product_of(cc_snp_cpuid cpuid);

/* 0xFFMMSS: family, model and stepping. Zero if the report names no processor. */
uint32_t cc_snp_cpuid_number(cc_snp_cpuid cpuid);

/* How many bytes at the front of chip_id identify the chip: 64, or 8 on Turin. */
size_t cc_snp_hwid_size(cc_snp_product product);

bool cc_snp_has_component(cc_snp_product product, cc_snp_component component);
cc_snp_tcb cc_snp_tcb_unpack(cc_snp_product product, uint64_t packed);
uint64_t cc_snp_tcb_pack(cc_snp_product product, cc_snp_tcb tcb);

/* Writes "bootloader 4, tee 0, snp 27, microcode 222" and returns `out`. */
char *cc_snp_tcb_text(cc_snp_product product, cc_snp_tcb tcb, char out[CC_SNP_TCB_TEXT_SIZE]);

#endif
