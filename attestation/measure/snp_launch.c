#include "attestation/measure/snp_launch.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <string.h>

#include "common/buffer.h"
#include "common/openssl.h"

/* SEV-SNP Firmware ABI, SNP_LAUNCH_UPDATE: the page types and the PAGE_INFO structure. */
typedef enum {
    PAGE_NORMAL = 1,
    PAGE_VMSA,
    PAGE_ZERO,
    PAGE_UNMEASURED,
    PAGE_SECRETS,
    PAGE_CPUID,
} page_type;
enum {
    INFO_CONTENTS = 0x30,
    INFO_LENGTH = 0x60,
    INFO_TYPE = 0x62,
    INFO_GPA = 0x68,
    INFO_SIZE = 0x70
};
#define VMSA_GPA 0xFFFFFFFFF000

/* QEMU's target/i386/sev.c: SevHashTable, which it pads to a multiple of 16 bytes. */
#define HASH_ENTRY_SIZE (sizeof(cc_guid) + 2 + SHA256_DIGEST_LENGTH)
#define HASH_TABLE_SIZE (sizeof(cc_guid) + 2 + 3 * HASH_ENTRY_SIZE)
#define HASH_TABLE_PADDED_SIZE 176
static const cc_guid table_guid = CC_GUID(0x9438d606, 0x4f22, 0x4cc9, 0xb479, 0xa793d411fd21);
static const cc_guid cmdline_guid = CC_GUID(0x97d02dd8, 0xbd20, 0x4c94, 0xaa78, 0xe7714d36ab2a);
static const cc_guid initrd_guid = CC_GUID(0x44baf731, 0x3a2f, 0x4bd7, 0x9af1, 0x41e29169781d);
static const cc_guid kernel_guid = CC_GUID(0x4de79437, 0xabd2, 0x427f, 0xb835, 0xd5b172d2045b);

/* `page` is NULL for the types whose contents are not measured. */
static bool add_page(uint8_t digest[CC_REGISTER_SIZE], page_type type, uint64_t gpa,
                     const uint8_t *page, cc_error *err) {
    uint8_t info[INFO_SIZE] = {0};
    memcpy(info, digest, CC_REGISTER_SIZE);
    if (page != NULL &&
        !cc_digest(EVP_sha384(), (cc_bytes){page, CC_PAGE_SIZE}, info + INFO_CONTENTS, err)) {
        return false;
    }
    cc_store_le(info + INFO_LENGTH, 2, INFO_SIZE);
    cc_store_le(info + INFO_TYPE, 1, type);
    cc_store_le(info + INFO_GPA, 8, gpa);
    return cc_digest(EVP_sha384(), CC_BYTES_OF(info), digest, err);
}

static bool add_contents(uint8_t digest[CC_REGISTER_SIZE], uint64_t gpa, cc_bytes contents,
                         cc_error *err) {
    for (; contents.len > 0; gpa += CC_PAGE_SIZE) {
        cc_bytes page;
        if (!cc_read_bytes(&contents, "page", CC_PAGE_SIZE, &page, err) ||
            !add_page(digest, PAGE_NORMAL, gpa, page.data, err)) {
            return false;
        }
    }
    return true;
}

static bool add_blank(uint8_t digest[CC_REGISTER_SIZE], page_type type,
                      const cc_ovmf_section *section, cc_error *err) {
    for (uint64_t offset = 0; offset < section->size; offset += CC_PAGE_SIZE) {
        if (!add_page(digest, type, section->gpa + offset, NULL, err)) {
            return false;
        }
    }
    return true;
}

static bool append_hash(cc_buffer *table, const cc_guid *guid, cc_bytes blob, cc_error *err) {
    uint8_t hash[SHA256_DIGEST_LENGTH];
    return cc_digest(EVP_sha256(), blob, hash, err) &&
           cc_buffer_append(table, CC_BYTES_OF(*guid), err) &&
           cc_buffer_append_le(table, 2, HASH_ENTRY_SIZE, err) &&
           cc_buffer_append(table, CC_BYTES_OF(hash), err);
}

/* The firmware reads the table at the address in its footer. That protects the kernel only if the
 * address is inside the page that is measured. */
static bool find_hashes_offset(cc_bytes firmware, const cc_ovmf_sections *sections, size_t *offset,
                               cc_error *err) {
    cc_bytes entry;
    uint32_t gpa = 0;
    uint32_t size = 0;
    bool has_room = cc_ovmf_find(firmware, CC_OVMF_HASHES_TABLE, &entry, err) &&
                    cc_read_le32(&entry, "address", &gpa, err) &&
                    cc_read_le32(&entry, "size", &size, err) && gpa != 0 &&
                    size >= HASH_TABLE_PADDED_SIZE &&
                    gpa % CC_PAGE_SIZE + HASH_TABLE_PADDED_SIZE <= CC_PAGE_SIZE;
    for (size_t i = 0; has_room && i < sections->count; i++) {
        const cc_ovmf_section *section = &sections->items[i];
        if (section->type == CC_SEV_SECTION_KERNEL_HASHES && section->size == CC_PAGE_SIZE &&
            section->gpa == gpa - gpa % CC_PAGE_SIZE) {
            *offset = gpa % CC_PAGE_SIZE;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "this firmware would not verify the kernel: it has no measured page for the "
                   "kernel's hashes. Use OVMF's AmdSev build");
}

static bool make_hashes_page(const cc_boot *boot, const cc_ovmf_sections *sections, cc_buffer *page,
                             cc_error *err) {
    size_t offset = 0;
    cc_bytes cmdline = cc_bytes_of_text(boot->cmdline);
    cmdline.len++; /* With its NUL. */
    return find_hashes_offset(boot->firmware, sections, &offset, err) &&
           cc_buffer_append_zeros(page, offset, err) &&
           cc_buffer_append(page, CC_BYTES_OF(table_guid), err) &&
           cc_buffer_append_le(page, 2, HASH_TABLE_SIZE, err) &&
           append_hash(page, &cmdline_guid, cmdline, err) &&
           append_hash(page, &initrd_guid, boot->initramfs, err) &&
           append_hash(page, &kernel_guid, boot->kernel, err) &&
           cc_buffer_append_zeros(page, CC_PAGE_SIZE - page->len, err);
}

static bool add_section(uint8_t digest[CC_REGISTER_SIZE], const cc_ovmf_section *section,
                        cc_snp_vmm vmm, cc_bytes hashes_page, cc_error *err) {
    switch (section->type) {
    case CC_SEV_SECTION_MEMORY:
        return add_blank(digest, vmm == CC_SNP_VMM_GCE ? PAGE_UNMEASURED : PAGE_ZERO, section, err);
    case CC_SEV_SECTION_SVSM_AREA:
        return add_blank(digest, PAGE_ZERO, section, err);
    case CC_SEV_SECTION_SECRETS:
        return add_blank(digest, PAGE_SECRETS, section, err);
    case CC_SEV_SECTION_CPUID:
        return add_blank(digest, PAGE_CPUID, section, err);
    case CC_SEV_SECTION_KERNEL_HASHES:
        return hashes_page.len > 0 ? add_contents(digest, section->gpa, hashes_page, err)
                                   : add_blank(digest, PAGE_ZERO, section, err);
    default:
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the firmware has an SEV section of unknown type 0x%" PRIx32, section->type);
    }
}

/* In the firmware's order, but that EC2 adds the CPUID page after the others. */
static bool add_sections(uint8_t digest[CC_REGISTER_SIZE], const cc_ovmf_sections *sections,
                         cc_snp_vmm vmm, cc_bytes hashes_page, cc_error *err) {
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < sections->count; i++) {
            const cc_ovmf_section *section = &sections->items[i];
            bool late = vmm == CC_SNP_VMM_EC2 && section->type == CC_SEV_SECTION_CPUID;
            if (late == (pass == 1) && !add_section(digest, section, vmm, hashes_page, err)) {
                return false;
            }
        }
    }
    return true;
}

bool cc_snp_launch_digests(const cc_boot *boot, bool kernel_hashes, const cc_snp_cpu *cpu,
                           uint32_t vcpus, cc_registers *out, cc_error *err) {
    cc_ovmf_sections sections;
    cc_bytes reset_entry;
    uint32_t ap_eip = 0;
    CC_AUTO(cc_buffer) hashes_page = {0};
    uint8_t digest[CC_REGISTER_SIZE] = {0};
    if (!cc_ovmf_sev_sections(boot->firmware, &sections, err) ||
        !cc_ovmf_find(boot->firmware, CC_OVMF_AP_RESET, &reset_entry, err) ||
        !cc_read_le32(&reset_entry, "SEV reset address", &ap_eip, err) ||
        (kernel_hashes && !make_hashes_page(boot, &sections, &hashes_page, err)) ||
        !add_contents(digest, CC_OVMF_END_GPA - boot->firmware.len, boot->firmware, err) ||
        !add_sections(digest, &sections, cpu->vmm, cc_buffer_bytes(&hashes_page), err)) {
        return false;
    }
    for (uint32_t i = 0; i < vcpus; i++) {
        uint8_t vmsa[CC_PAGE_SIZE];
        cc_snp_vmsa(cpu, i == 0 ? CC_SNP_BOOT_EIP : ap_eip, vmsa);
        if (!add_page(digest, PAGE_VMSA, VMSA_GPA, vmsa, err)) {
            return false;
        }
        out[i] = (cc_registers){0};
        memcpy(out[i].measurement, digest, sizeof digest);
    }
    return true;
}
