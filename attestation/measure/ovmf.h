/* The tables at the end of an OVMF image that tell a VMM how to launch it.
 * The layout is that of edk2's OvmfPkg/ResetVector. */
#ifndef CC_ATTESTATION_MEASURE_OVMF_H
#define CC_ATTESTATION_MEASURE_OVMF_H

#include "common/bytes.h"

#define CC_PAGE_SIZE 4096
#define CC_OVMF_END_GPA ((uint64_t)1 << 32) /* The image is mapped just below. */
#define CC_OVMF_RESET_VECTOR_SIZE 32        /* What follows the footer table. */
#define CC_OVMF_MAX_SECTIONS 64
#define CC_OVMF_MAX_PAGES 16384 /* In all sections together: 64 MiB. */

/* A GUID in EFI's byte order, from the five groups of its text. */
typedef struct {
    uint8_t bytes[16];
} cc_guid;
#define CC_GUID_BYTE(value, n) (uint8_t)((uint64_t)(value) >> (8 * (n)) & 0xFF)
#define CC_GUID(a, b, c, d, e)                                                                     \
    {                                                                                              \
        {                                                                                          \
            CC_GUID_BYTE(a, 0), CC_GUID_BYTE(a, 1), CC_GUID_BYTE(a, 2), CC_GUID_BYTE(a, 3),        \
                CC_GUID_BYTE(b, 0), CC_GUID_BYTE(b, 1), CC_GUID_BYTE(c, 0), CC_GUID_BYTE(c, 1),    \
                CC_GUID_BYTE(d, 1), CC_GUID_BYTE(d, 0), CC_GUID_BYTE(e, 5), CC_GUID_BYTE(e, 4),    \
                CC_GUID_BYTE(e, 3), CC_GUID_BYTE(e, 2), CC_GUID_BYTE(e, 1), CC_GUID_BYTE(e, 0)     \
        }                                                                                          \
    }

typedef enum {
    CC_OVMF_FOOTER,       /* The entry that holds all the others. */
    CC_OVMF_AP_RESET,     /* u32: where every vCPU but the first starts. */
    CC_OVMF_HASHES_TABLE, /* u32 address, u32 size: where the VMM puts the kernel's hashes. */
    CC_OVMF_SEV_METADATA, /* u32: the distance of the metadata from the end of the image. */
    CC_OVMF_TDX_METADATA, /* The same. */
} cc_ovmf_entry;

#define CC_SEV_SIGNATURE "ASEV"
#define CC_SEV_SECTION_SIZE 12
enum {
    CC_SEV_SECTION_MEMORY = 1,
    CC_SEV_SECTION_SECRETS = 2,
    CC_SEV_SECTION_CPUID = 3,
    CC_SEV_SECTION_SVSM_AREA = 4,
    CC_SEV_SECTION_KERNEL_HASHES = 0x10,
};

#define CC_TDX_SIGNATURE "TDVF"
#define CC_TDX_SECTION_SIZE 32
enum {
    CC_TDX_SECTION_CODE,
    CC_TDX_SECTION_VARIABLES,
    CC_TDX_SECTION_HOB,
    CC_TDX_SECTION_MEMORY
};
#define CC_TDX_SECTION_EXTEND 1U  /* Its contents go into MRTD. */
#define CC_TDX_SECTION_AUGMENT 2U /* It is added after launch, so not even its address does. */

/* Addresses and sizes are whole pages. */
typedef struct {
    uint32_t type;
    uint64_t gpa;
    uint64_t size;
    uint32_t attributes; /* TDX only. */
    cc_bytes contents;   /* TDX only: a part of the image, or empty. */
} cc_ovmf_section;

typedef struct {
    cc_ovmf_section items[CC_OVMF_MAX_SECTIONS];
    size_t count;
} cc_ovmf_sections;

cc_bytes cc_ovmf_guid(cc_ovmf_entry entry);

/* The data of an entry of the footer table. */
CC_MUST_USE bool cc_ovmf_find(cc_bytes image, cc_ovmf_entry entry, cc_bytes *out, cc_error *err);

CC_MUST_USE bool cc_ovmf_sev_sections(cc_bytes image, cc_ovmf_sections *out, cc_error *err);
CC_MUST_USE bool cc_ovmf_tdx_sections(cc_bytes image, cc_ovmf_sections *out, cc_error *err);

#endif
