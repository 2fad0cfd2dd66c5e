#include "attestation/measure/tdx_launch.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "attestation/measure/authenticode.h"
#include "attestation/measure/ovmf.h"
#include "attestation/measure/sha384.h"
#include "common/buffer.h"

/* Intel TDX Module ABI, TDH.MEM.PAGE.ADD and TDH.MR.EXTEND: what each hashes into MRTD. */
#define RECORD_SIZE 128
#define RECORD_GPA 16
#define CHUNK_SIZE 256

static bool add_record(EVP_MD_CTX *mrtd, const char *tag, uint64_t gpa, cc_error *err) {
    uint8_t record[RECORD_SIZE] = {0};
    memcpy(record, tag, strlen(tag) + 1);
    cc_store_le(record + RECORD_GPA, 8, gpa);
    return cc_sha384_add(mrtd, CC_BYTES_OF(record), err);
}

static bool add_section(EVP_MD_CTX *mrtd, const cc_ovmf_section *section, cc_error *err) {
    bool added = (section->attributes & CC_TDX_SECTION_AUGMENT) == 0;
    bool extended = (section->attributes & CC_TDX_SECTION_EXTEND) != 0;
    cc_bytes contents = section->contents;
    for (uint64_t offset = 0; offset < section->size; offset += CHUNK_SIZE) {
        uint64_t gpa = section->gpa + offset;
        cc_bytes chunk;
        if (added && offset % CC_PAGE_SIZE == 0 && !add_record(mrtd, "MEM.PAGE.ADD", gpa, err)) {
            return false;
        }
        if (extended &&
            (!cc_read_bytes(&contents, "measured firmware section", CHUNK_SIZE, &chunk, err) ||
             !add_record(mrtd, "MR.EXTEND", gpa, err) || !cc_sha384_add(mrtd, chunk, err))) {
            return false;
        }
    }
    return true;
}

/* The firmware's code extends the RTMRs, so they mean nothing unless MRTD covers all of it. */
static bool check_code_is_measured(const cc_ovmf_sections *sections, cc_error *err) {
    bool has_reset_vector = false;
    bool all_measured = true;
    for (size_t i = 0; i < sections->count; i++) {
        const cc_ovmf_section *section = &sections->items[i];
        if (section->type == CC_TDX_SECTION_CODE) {
            all_measured &= section->attributes == CC_TDX_SECTION_EXTEND;
            has_reset_vector |=
                section->size > 0 && section->gpa + section->size == CC_OVMF_END_GPA;
        }
    }
    if (!has_reset_vector || !all_measured) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "this firmware would not vouch for the kernel: its own code is left out of "
                       "MRTD. Use OVMF's IntelTdx build");
    }
    return true;
}

bool cc_tdx_mrtd(cc_bytes firmware, uint8_t out[CC_REGISTER_SIZE], cc_error *err) {
    cc_ovmf_sections sections;
    CC_AUTO(EVP_MD_CTX) *mrtd = NULL;
    if (!cc_ovmf_tdx_sections(firmware, &sections, err) ||
        !check_code_is_measured(&sections, err) || !cc_sha384_start(&mrtd, err)) {
        return false;
    }
    for (size_t i = 0; i < sections.count; i++) {
        if (!add_section(mrtd, &sections.items[i], err)) {
            return false;
        }
    }
    return cc_sha384_finish(mrtd, out, err);
}

/* The AmdSev build carries TDX metadata too, but nothing that extends an RTMR. */
static bool check_not_amdsev(cc_bytes firmware, cc_error *err) {
    cc_bytes hashes_table;
    if (cc_ovmf_find(firmware, CC_OVMF_HASHES_TABLE, &hashes_table, err) &&
        !cc_bytes_all_zero(hashes_table)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "this firmware would not measure the kernel under TDX: it is OVMF's AmdSev "
                       "build. Use the IntelTdx build");
    }
    return true;
}

static bool extend(uint8_t rtmr[CC_REGISTER_SIZE], const uint8_t digest[CC_REGISTER_SIZE],
                   cc_error *err) {
    uint8_t both[2 * CC_REGISTER_SIZE];
    memcpy(both, rtmr, CC_REGISTER_SIZE);
    memcpy(both + CC_REGISTER_SIZE, digest, CC_REGISTER_SIZE);
    return cc_digest(EVP_sha384(), CC_BYTES_OF(both), rtmr, err);
}

static bool extend_event(uint8_t rtmr[CC_REGISTER_SIZE], cc_bytes event, cc_error *err) {
    uint8_t digest[CC_REGISTER_SIZE];
    return cc_digest(EVP_sha384(), event, digest, err) && extend(rtmr, digest, err);
}

/* edk2's TdTcg2Dxe, as the kernel is loaded, is started, and leaves the boot services. */
static bool replay_rtmr1(cc_bytes kernel, uint8_t rtmr[CC_REGISTER_SIZE], cc_error *err) {
    static const uint8_t separator[4] = {0};
    uint8_t digest[CC_REGISTER_SIZE];
    if (!cc_authenticode_sha384(kernel, digest, err)) {
        return CC_FAIL_CONTEXT(err, "kernel");
    }
    return extend(rtmr, digest, err) &&
           extend_event(rtmr, cc_bytes_of_text("Calling EFI Application from Boot Option"), err) &&
           extend_event(rtmr, CC_BYTES_OF(separator), err) &&
           extend_event(rtmr, cc_bytes_of_text("Exit Boot Services Invocation"), err) &&
           extend_event(rtmr, cc_bytes_of_text("Exit Boot Services Returned with Success"), err);
}

/* edk2 widens each byte, whatever the encoding. */
static bool append_utf16(cc_buffer *out, const char *text, cc_error *err) {
    for (; *text != '\0'; text++) {
        if (!cc_buffer_append_le(out, 2, (uint8_t)*text, err)) {
            return false;
        }
    }
    return true;
}

/* Linux's EFI stub, from 6.9: the load options that QemuLoadKernelImage() gave it, then the
 * initramfs. It measures neither if it is absent. */
static bool replay_rtmr2(const cc_boot *boot, uint8_t rtmr[CC_REGISTER_SIZE], cc_error *err) {
    bool has_initramfs = boot->initramfs.len > 0;
    CC_AUTO(cc_buffer) options = {0};
    if (!append_utf16(&options, has_initramfs ? "initrd=initrd " : "", err) ||
        !append_utf16(&options, boot->cmdline, err)) {
        return false;
    }
    if (options.len > 0 && (!cc_buffer_append_zeros(&options, 2, err) ||
                            !extend_event(rtmr, cc_buffer_bytes(&options), err))) {
        return false;
    }
    return !has_initramfs || extend_event(rtmr, boot->initramfs, err);
}

bool cc_tdx_launch_registers(const cc_boot *boot, cc_registers *out, cc_error *err) {
    cc_registers registers = {0};
    if (!check_not_amdsev(boot->firmware, err) ||
        !cc_tdx_mrtd(boot->firmware, registers.measurement, err) ||
        !replay_rtmr1(boot->kernel, registers.rtmr1, err) ||
        !replay_rtmr2(boot, registers.rtmr2, err)) {
        return false;
    }
    *out = registers;
    return true;
}

bool cc_measure_simulated_rtmr0(uint32_t vcpus, uint64_t memory_mib, uint8_t out[CC_REGISTER_SIZE],
                                cc_error *err) {
    char shape[96];
    (void)snprintf(shape, sizeof shape,
                   "cc-sandbox simulated RTMR0 v1 vcpus=%" PRIu32 " memory_mib=%" PRIu64, vcpus,
                   memory_mib);
    memset(out, 0, CC_REGISTER_SIZE);
    return extend_event(out, cc_bytes_of_text(shape), err);
}
