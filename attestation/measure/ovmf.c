#include "attestation/measure/ovmf.h"

#include <inttypes.h>

#include "attestation/measure/measure.h"

#define ENTRY_TRAILER_SIZE (2 + sizeof(cc_guid))
#define METADATA_VERSION 1

static const struct {
    const char *name;
    cc_guid guid;
} entries[] = {
    [CC_OVMF_FOOTER] = {"footer table",
                        CC_GUID(0x96b582de, 0x1fb2, 0x45f7, 0xbaea, 0xa366c55a082d)},
    [CC_OVMF_AP_RESET] = {"SEV reset address",
                          CC_GUID(0x00f771de, 0x1a7e, 0x4fcb, 0x890e, 0x68c77e2fb44e)},
    [CC_OVMF_HASHES_TABLE] = {"table of kernel hashes",
                              CC_GUID(0x7255371f, 0x3a3b, 0x4b04, 0x927b, 0x1da6efa8d454)},
    [CC_OVMF_SEV_METADATA] = {"SEV-SNP metadata",
                              CC_GUID(0xdc886566, 0x984a, 0x4798, 0xa75e, 0x5585a7bf67cc)},
    [CC_OVMF_TDX_METADATA] = {"TDX metadata",
                              CC_GUID(0xe47a6535, 0x984a, 0x4798, 0x865e, 0x4685a7bf8ec2)},
};

cc_bytes cc_ovmf_guid(cc_ovmf_entry entry) {
    return CC_BYTES_OF(entries[entry].guid);
}

/* Consumes from the back of `in`. */
static bool read_last(cc_bytes *in, const char *field, size_t len, cc_bytes *out, cc_error *err) {
    if (!cc_read_at(*in, field, len <= in->len ? in->len - len : 0, len, out, err)) {
        return false;
    }
    in->len -= len;
    return true;
}

/* The table is read backwards. An entry is its data, its whole length and its GUID. */
static bool read_last_entry(cc_bytes *table, cc_bytes *guid, cc_bytes *data, cc_error *err) {
    cc_bytes length_field;
    uint16_t length = 0;
    if (!read_last(table, "firmware entry's GUID", sizeof(cc_guid), guid, err) ||
        !read_last(table, "firmware entry's length", 2, &length_field, err) ||
        !cc_read_le16(&length_field, "firmware entry's length", &length, err)) {
        return false;
    }
    if (length < ENTRY_TRAILER_SIZE) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a firmware entry has the length %u", length);
    }
    return read_last(table, "firmware entry", length - ENTRY_TRAILER_SIZE, data, err);
}

static bool read_table(cc_bytes image, cc_bytes *table, cc_error *err) {
    if (image.len > CC_MEASURE_MAX_FIRMWARE) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the firmware is larger than %zu bytes",
                       CC_MEASURE_MAX_FIRMWARE);
    }
    cc_bytes reset_vector;
    cc_bytes guid;
    if (image.len % CC_PAGE_SIZE != 0 ||
        !read_last(&image, "reset vector", CC_OVMF_RESET_VECTOR_SIZE, &reset_vector, err) ||
        !read_last_entry(&image, &guid, table, err) ||
        !cc_bytes_equal(guid, cc_ovmf_guid(CC_OVMF_FOOTER))) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the firmware is not an OVMF image: expected whole 4096-byte pages that end "
                       "in a footer table");
    }
    return true;
}

bool cc_ovmf_find(cc_bytes image, cc_ovmf_entry entry, cc_bytes *out, cc_error *err) {
    cc_bytes table;
    if (!read_table(image, &table, err)) {
        return false;
    }
    while (table.len > 0) {
        cc_bytes guid;
        cc_bytes data;
        if (!read_last_entry(&table, &guid, &data, err)) {
            return false;
        }
        if (cc_bytes_equal(guid, cc_ovmf_guid(entry))) {
            *out = data;
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_MALFORMED, "the firmware has no %s", entries[entry].name);
}

static bool read_sev_section(cc_bytes image, cc_bytes *in, cc_ovmf_section *out, cc_error *err) {
    (void)image;
    uint32_t gpa = 0;
    uint32_t size = 0;
    if (!cc_read_le32(in, "section address", &gpa, err) ||
        !cc_read_le32(in, "section size", &size, err) ||
        !cc_read_le32(in, "section type", &out->type, err)) {
        return false;
    }
    out->gpa = gpa;
    out->size = size;
    return true;
}

static bool read_tdx_section(cc_bytes image, cc_bytes *in, cc_ovmf_section *out, cc_error *err) {
    uint32_t file_offset = 0;
    uint32_t file_size = 0;
    return cc_read_le32(in, "section offset", &file_offset, err) &&
           cc_read_le32(in, "section file size", &file_size, err) &&
           cc_read_le64(in, "section address", &out->gpa, err) &&
           cc_read_le64(in, "section size", &out->size, err) &&
           cc_read_le32(in, "section type", &out->type, err) &&
           cc_read_le32(in, "section attributes", &out->attributes, err) &&
           cc_read_at(image, "section contents", file_offset, file_size, &out->contents, err);
}

/* SEV's and TDX's metadata have the same header. Gives what follows it. */
static bool read_metadata(cc_bytes image, cc_ovmf_entry entry, const char *signature,
                          uint32_t *count, cc_bytes *sections, cc_error *err) {
    const char *name = entries[entry].name;
    cc_bytes in;
    cc_bytes found;
    uint32_t distance = 0;
    uint32_t version = 0;
    if (!cc_ovmf_find(image, entry, &in, err) || !cc_read_le32(&in, name, &distance, err) ||
        !read_last(&image, name, distance, &in, err) || !cc_read_bytes(&in, name, 4, &found, err) ||
        !cc_read_skip(&in, name, 4, err) || !cc_read_le32(&in, name, &version, err) ||
        !cc_read_le32(&in, name, count, err)) {
        return false;
    }
    if (!cc_bytes_equal(found, cc_bytes_of_text(signature)) || version != METADATA_VERSION) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the firmware's %s is not %s version %d", name,
                       signature, METADATA_VERSION);
    }
    if (*count > CC_OVMF_MAX_SECTIONS) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the firmware has %" PRIu32 " sections; the limit is %d",
                       *count, CC_OVMF_MAX_SECTIONS);
    }
    *sections = in;
    return true;
}

typedef bool section_reader(cc_bytes image, cc_bytes *in, cc_ovmf_section *out, cc_error *err);

static bool read_sections(cc_bytes image, cc_ovmf_entry entry, const char *signature,
                          section_reader *read_section, cc_ovmf_sections *out, cc_error *err) {
    cc_bytes in;
    uint32_t count = 0;
    if (!read_metadata(image, entry, signature, &count, &in, err)) {
        return false;
    }
    cc_ovmf_sections sections = {.count = count};
    uint64_t pages = 0;
    for (size_t i = 0; i < count; i++) {
        cc_ovmf_section *section = &sections.items[i];
        if (!read_section(image, &in, section, err)) {
            return CC_FAIL_CONTEXT(err, "firmware section %zu", i);
        }
        if (section->gpa % CC_PAGE_SIZE != 0 || section->size % CC_PAGE_SIZE != 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "firmware section %zu is not whole pages", i);
        }
        pages += section->size / CC_PAGE_SIZE;
        if (pages > CC_OVMF_MAX_PAGES) {
            return CC_FAIL(err, CC_ERR_LIMIT, "the firmware's sections have more than %d pages",
                           CC_OVMF_MAX_PAGES);
        }
    }
    *out = sections;
    return true;
}

bool cc_ovmf_sev_sections(cc_bytes image, cc_ovmf_sections *out, cc_error *err) {
    return read_sections(image, CC_OVMF_SEV_METADATA, CC_SEV_SIGNATURE, read_sev_section, out, err);
}

bool cc_ovmf_tdx_sections(cc_bytes image, cc_ovmf_sections *out, cc_error *err) {
    return read_sections(image, CC_OVMF_TDX_METADATA, CC_TDX_SIGNATURE, read_tdx_section, out, err);
}
