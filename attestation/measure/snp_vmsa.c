#include "attestation/measure/snp_vmsa.h"

#include <string.h>

#include "common/cleanup.h"

/* AMD64 Architecture Programmer's Manual, volume 2, appendix B: the SEV-ES state save area. */
enum {
    VMSA_ES = 0x00,
    VMSA_CS = 0x10,
    VMSA_SS = 0x20,
    VMSA_DS = 0x30,
    VMSA_FS = 0x40,
    VMSA_GS = 0x50,
    VMSA_GDTR = 0x60,
    VMSA_LDTR = 0x70,
    VMSA_IDTR = 0x80,
    VMSA_TR = 0x90,
    VMSA_EFER = 0xD0,
    VMSA_CR4 = 0x148,
    VMSA_CR0 = 0x158,
    VMSA_DR7 = 0x160,
    VMSA_DR6 = 0x168,
    VMSA_RFLAGS = 0x170,
    VMSA_RIP = 0x178,
    VMSA_G_PAT = 0x268,
    VMSA_RDX = 0x310,
    VMSA_SEV_FEATURES = 0x3B0,
    VMSA_XCR0 = 0x3E8,
    VMSA_MXCSR = 0x408,
    VMSA_X87_FCW = 0x410,
};

#define RESET_PAT 0x0007040600070406
#define GENERIC_SIGNATURE 0x600 /* What KVM leaves in RDX if the VMM sets none. */

/* Where the VMMs differ. */
static const struct {
    const char *name;
    uint16_t boot_cs_attributes, ss_attributes, tr_attributes;
    uint64_t pat;
    uint32_t mxcsr;
    uint16_t x87_fcw;
} vmms[] = {
    [CC_SNP_VMM_QEMU] = {"qemu", 0x9B, 0x93, 0x8B, RESET_PAT, 0x1F80, 0x37F},
    [CC_SNP_VMM_EC2] = {"ec2", 0x9A, 0x92, 0x83, RESET_PAT, 0, 0},
    [CC_SNP_VMM_GCE] = {"gce", 0x9B, 0x93, 0x8B, 0x00070106, 0, 0},
};

static const struct {
    const char *name;
    uint32_t signature;
} models[] = {
    {"EPYC", CC_SNP_SIGNATURE_EPYC_V4}, {"EPYC-IBPB", CC_SNP_SIGNATURE_EPYC_V4},
    {"EPYC-Rome", 0x00830F10},          {"EPYC-Milan", 0x00A00F11},
    {"EPYC-Genoa", 0x00A10F10},         {"EPYC-Turin", 0x00B00F00},
};

bool cc_snp_vmm_parse(const char *name, cc_snp_vmm *out, cc_error *err) {
    for (cc_snp_vmm vmm = 0; vmm < CC_COUNT(vmms); vmm++) {
        if (strcasecmp(name, vmms[vmm].name) == 0) {
            *out = vmm;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "unknown VMM '%.40s': use qemu, ec2 or gce", name);
}

/* The versions of a model, -v1 and so on, share its signature. */
static bool is_version_suffix(const char *text) {
    return strncmp(text, "-v", 2) == 0 && text[2] >= '1' && text[2] <= '9' && text[3] == '\0';
}

bool cc_snp_model_signature(const char *model, uint32_t *out, cc_error *err) {
    for (size_t i = 0; i < CC_COUNT(models); i++) {
        size_t len = strlen(models[i].name);
        if (strncmp(model, models[i].name, len) == 0 &&
            (model[len] == '\0' || is_version_suffix(model + len))) {
            *out = models[i].signature;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE,
                   "unknown CPU model '%.40s': use EPYC, EPYC-Rome, EPYC-Milan, EPYC-Genoa or "
                   "EPYC-Turin, or give the signature",
                   model);
}

static void store_segment(uint8_t *at, uint16_t selector, uint16_t attributes, uint64_t base) {
    cc_store_le(at, 2, selector);
    cc_store_le(at + 2, 2, attributes);
    cc_store_le(at + 4, 4, 0xFFFF); /* The limit. */
    cc_store_le(at + 8, 8, base);
}

void cc_snp_vmsa(const cc_snp_cpu *cpu, uint32_t eip, uint8_t page[CC_PAGE_SIZE]) {
    const __auto_type vmm = &vmms[cpu->vmm];
    memset(page, 0, CC_PAGE_SIZE);

    store_segment(page + VMSA_CS, 0xF000, eip == CC_SNP_BOOT_EIP ? vmm->boot_cs_attributes : 0x9B,
                  eip & 0xFFFF0000);
    store_segment(page + VMSA_SS, 0, vmm->ss_attributes, 0);
    store_segment(page + VMSA_DS, 0, 0x93, 0);
    store_segment(page + VMSA_ES, 0, 0x93, 0);
    store_segment(page + VMSA_FS, 0, 0x93, 0);
    store_segment(page + VMSA_GS, 0, 0x93, 0);
    store_segment(page + VMSA_GDTR, 0, 0, 0);
    store_segment(page + VMSA_IDTR, 0, 0, 0);
    store_segment(page + VMSA_LDTR, 0, 0x82, 0);
    store_segment(page + VMSA_TR, 0, vmm->tr_attributes, 0);

    /* The processor's state after reset, but that KVM sets EFER.SVME and CR4.MCE. */
    cc_store_le(page + VMSA_EFER, 8, 0x1000);
    cc_store_le(page + VMSA_CR4, 8, 0x40);
    cc_store_le(page + VMSA_CR0, 8, 0x10);
    cc_store_le(page + VMSA_DR7, 8, 0x400);
    cc_store_le(page + VMSA_DR6, 8, 0xFFFF0FF0);
    cc_store_le(page + VMSA_RFLAGS, 8, 2);
    cc_store_le(page + VMSA_RIP, 8, eip & 0xFFFF);
    cc_store_le(page + VMSA_G_PAT, 8, vmm->pat);
    cc_store_le(page + VMSA_RDX, 8,
                cpu->vmm == CC_SNP_VMM_QEMU ? cpu->signature : GENERIC_SIGNATURE);
    cc_store_le(page + VMSA_SEV_FEATURES, 8, cpu->features);
    cc_store_le(page + VMSA_XCR0, 8, 1);
    cc_store_le(page + VMSA_MXCSR, 4, vmm->mxcsr);
    cc_store_le(page + VMSA_X87_FCW, 2, vmm->x87_fcw);
}
