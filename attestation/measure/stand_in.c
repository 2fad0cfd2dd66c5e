#include "attestation/measure/stand_in.h"

#include "attestation/measure/ovmf.h"

#define METADATA_OFFSET 0x800
#define METADATA_HEADER_SIZE 16

/* The addresses are made up, in the range that OVMF uses. */
#define AP_RESET_EIP 0x80B004
#define HASHES_PAGE 0x810000
#define HASHES_TABLE (HASHES_PAGE + 0xC00)
#define HASHES_TABLE_SIZE 0x400

typedef struct {
    uint32_t type, gpa, size;
} section;

static const section sev_sections[] = {
    {CC_SEV_SECTION_MEMORY, 0x800000, 2 * CC_PAGE_SIZE},
    {CC_SEV_SECTION_SECRETS, 0x80D000, CC_PAGE_SIZE},
    {CC_SEV_SECTION_CPUID, 0x80E000, CC_PAGE_SIZE},
    {CC_SEV_SECTION_KERNEL_HASHES, HASHES_PAGE, CC_PAGE_SIZE},
};

static const section tdx_sections[] = {
    {CC_TDX_SECTION_CODE, CC_OVMF_END_GPA - CC_PAGE_SIZE, CC_PAGE_SIZE},
    {CC_TDX_SECTION_HOB, 0x809000, 2 * CC_PAGE_SIZE},
    {CC_TDX_SECTION_MEMORY, 0x800000, 2 * CC_PAGE_SIZE},
};

static bool append_header(cc_buffer *out, const char *signature, size_t count, size_t section_size,
                          cc_error *err) {
    return cc_buffer_append(out, cc_bytes_of_text(signature), err) &&
           cc_buffer_append_le(out, 4, METADATA_HEADER_SIZE + count * section_size, err) &&
           cc_buffer_append_le(out, 4, 1, err) && cc_buffer_append_le(out, 4, count, err);
}

static bool append_sev_metadata(cc_buffer *out, cc_error *err) {
    bool ok =
        append_header(out, CC_SEV_SIGNATURE, CC_COUNT(sev_sections), CC_SEV_SECTION_SIZE, err);
    for (size_t i = 0; ok && i < CC_COUNT(sev_sections); i++) {
        ok = cc_buffer_append_le(out, 4, sev_sections[i].gpa, err) &&
             cc_buffer_append_le(out, 4, sev_sections[i].size, err) &&
             cc_buffer_append_le(out, 4, sev_sections[i].type, err);
    }
    return ok;
}

static bool append_tdx_metadata(cc_buffer *out, cc_error *err) {
    bool ok =
        append_header(out, CC_TDX_SIGNATURE, CC_COUNT(tdx_sections), CC_TDX_SECTION_SIZE, err);
    for (size_t i = 0; ok && i < CC_COUNT(tdx_sections); i++) {
        bool is_code = tdx_sections[i].type == CC_TDX_SECTION_CODE; /* It is the whole file. */
        ok = cc_buffer_append_le(out, 4, 0, err) &&
             cc_buffer_append_le(out, 4, is_code ? CC_PAGE_SIZE : 0, err) &&
             cc_buffer_append_le(out, 8, tdx_sections[i].gpa, err) &&
             cc_buffer_append_le(out, 8, tdx_sections[i].size, err) &&
             cc_buffer_append_le(out, 4, tdx_sections[i].type, err) &&
             cc_buffer_append_le(out, 4, is_code ? CC_TDX_SECTION_EXTEND : 0, err);
    }
    return ok;
}

/* Ends an entry whose data is the last `data_len` bytes of the table. */
static bool end_entry(cc_buffer *table, cc_ovmf_entry entry, size_t data_len, cc_error *err) {
    return cc_buffer_append_le(table, 2, data_len + 2 + sizeof(cc_guid), err) &&
           cc_buffer_append(table, cc_ovmf_guid(entry), err);
}

static bool append_entry(cc_buffer *table, cc_ovmf_entry entry, size_t width, uint64_t value,
                         cc_error *err) {
    return cc_buffer_append_le(table, width, value, err) && end_entry(table, entry, width, err);
}

static bool make_footer(bool tdx, cc_buffer *table, cc_error *err) {
    const uint64_t hashes = (uint64_t)HASHES_TABLE_SIZE << 32 | HASHES_TABLE;
    return append_entry(table, tdx ? CC_OVMF_TDX_METADATA : CC_OVMF_SEV_METADATA, 4,
                        CC_PAGE_SIZE - METADATA_OFFSET, err) &&
           (tdx || (append_entry(table, CC_OVMF_HASHES_TABLE, 8, hashes, err) &&
                    append_entry(table, CC_OVMF_AP_RESET, 4, AP_RESET_EIP, err))) &&
           end_entry(table, CC_OVMF_FOOTER, table->len, err) &&
           cc_buffer_append_zeros(table, CC_OVMF_RESET_VECTOR_SIZE, err);
}

bool cc_stand_in_firmware(cc_tee tee, cc_buffer *out, cc_error *err) {
    bool tdx = cc_tee_is_tdx(tee);
    CC_AUTO(cc_buffer) page = {0};
    CC_AUTO(cc_buffer) footer = {0};
    return cc_buffer_printf(&page, err,
                            "cc-sandbox stand-in firmware, version 1, for simulated %s.\n"
                            "It holds no code: it is measured and never booted.\n",
                            tdx ? "TDX" : "SEV-SNP") &&
           cc_buffer_append_zeros(&page, METADATA_OFFSET - page.len, err) &&
           (tdx ? append_tdx_metadata(&page, err) : append_sev_metadata(&page, err)) &&
           make_footer(tdx, &footer, err) &&
           cc_buffer_append_zeros(&page, CC_PAGE_SIZE - page.len - footer.len, err) &&
           cc_buffer_append(&page, cc_buffer_bytes(&footer), err) &&
           cc_buffer_append(out, cc_buffer_bytes(&page), err);
}
