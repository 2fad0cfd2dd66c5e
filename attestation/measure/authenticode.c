/* Offsets are those of Microsoft's "PE Format". The steps are those of the firmware's own
 * MeasurePeImageAndExtend() in edk2, which pads nothing. */
#include "attestation/measure/authenticode.h"

#include "attestation/measure/sha384.h"

#define MAX_SECTIONS 96 /* The format's own limit. */
#define PE32_PLUS 0x20B
#define CHECKSUM_SIZE 4
#define CERTIFICATE_DIRECTORY 4
#define DIRECTORY_SIZE 8
enum {
    DOS_PE_OFFSET = 0x3C
};
enum {
    COFF_SECTION_COUNT = 6,
    COFF_OPTIONAL_SIZE = 20,
    COFF_SIZE = 24
}; /* From the signature. */
enum {
    OPTIONAL_HEADERS_SIZE = 60,
    OPTIONAL_CHECKSUM = 64,
    OPTIONAL_DIRECTORY_COUNT = 108,
    OPTIONAL_CERTIFICATES = 144,
};
enum {
    SECTION_RAW_SIZE = 16,
    SECTION_RAW_OFFSET = 20,
    SECTION_SIZE = 40
};

typedef struct {
    uint32_t offset, size;
} extent;

typedef struct {
    uint64_t optional_offset;
    uint32_t headers_size;
    bool has_certificate_entry;
    uint32_t certificates_size;
    extent sections[MAX_SECTIONS]; /* By rising offset. */
    uint16_t section_count;
} pe_layout;

static bool le16_at(cc_bytes in, const char *field, uint64_t at, uint16_t *out, cc_error *err) {
    return cc_read_at(in, field, at, 2, &in, err) && cc_read_le16(&in, field, out, err);
}

static bool le32_at(cc_bytes in, const char *field, uint64_t at, uint32_t *out, cc_error *err) {
    return cc_read_at(in, field, at, 4, &in, err) && cc_read_le32(&in, field, out, err);
}

static bool find_coff_header(cc_bytes image, uint32_t *offset, cc_bytes *coff, cc_error *err) {
    static const uint8_t signature[] = {'P', 'E', 0, 0};
    if (!cc_bytes_start_with(image, cc_bytes_of_text("MZ")) ||
        !le32_at(image, "PE offset", DOS_PE_OFFSET, offset, err) ||
        !cc_read_at(image, "COFF header", *offset, COFF_SIZE, coff, err) ||
        !cc_bytes_start_with(*coff, CC_BYTES_OF(signature))) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "not an EFI program: use a bzImage built with CONFIG_EFI_STUB");
    }
    return true;
}

static bool read_optional_header(cc_bytes optional, pe_layout *pe, cc_error *err) {
    uint16_t magic = 0;
    uint32_t directories = 0;
    if (!le16_at(optional, "PE magic", 0, &magic, err)) {
        return false;
    }
    if (magic != PE32_PLUS) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "not a 64-bit EFI program: its magic is 0x%x", magic);
    }
    if (!le32_at(optional, "size of headers", OPTIONAL_HEADERS_SIZE, &pe->headers_size, err) ||
        !le32_at(optional, "directory count", OPTIONAL_DIRECTORY_COUNT, &directories, err)) {
        return false;
    }
    pe->has_certificate_entry = directories > CERTIFICATE_DIRECTORY;
    return !pe->has_certificate_entry ||
           le32_at(optional, "size of certificates", OPTIONAL_CERTIFICATES + 4,
                   &pe->certificates_size, err);
}

static bool read_sections(cc_bytes image, uint64_t table_offset, pe_layout *pe, cc_error *err) {
    if (pe->section_count > MAX_SECTIONS) {
        return CC_FAIL(err, CC_ERR_LIMIT, "%u PE sections; the limit is %d", pe->section_count,
                       MAX_SECTIONS);
    }
    if (table_offset + (uint64_t)pe->section_count * SECTION_SIZE > pe->headers_size) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the PE section table lies outside the headers");
    }
    for (size_t i = 0; i < pe->section_count; i++) {
        uint64_t at = table_offset + i * SECTION_SIZE;
        extent section = {0};
        if (!le32_at(image, "PE section size", at + SECTION_RAW_SIZE, &section.size, err) ||
            !le32_at(image, "PE section offset", at + SECTION_RAW_OFFSET, &section.offset, err)) {
            return false;
        }
        size_t place = i;
        for (; place > 0 && pe->sections[place - 1].offset > section.offset; place--) {
            pe->sections[place] = pe->sections[place - 1];
        }
        pe->sections[place] = section;
    }
    return true;
}

static bool read_layout(cc_bytes image, pe_layout *pe, cc_error *err) {
    uint32_t coff_offset = 0;
    uint16_t optional_size = 0;
    cc_bytes coff;
    cc_bytes optional;
    if (!find_coff_header(image, &coff_offset, &coff, err)) {
        return false;
    }
    pe->optional_offset = (uint64_t)coff_offset + COFF_SIZE;
    return le16_at(coff, "section count", COFF_SECTION_COUNT, &pe->section_count, err) &&
           le16_at(coff, "optional header's size", COFF_OPTIONAL_SIZE, &optional_size, err) &&
           cc_read_at(image, "optional header", pe->optional_offset, optional_size, &optional,
                      err) &&
           read_optional_header(optional, pe, err) &&
           read_sections(image, pe->optional_offset + optional_size, pe, err);
}

static bool add_range(EVP_MD_CTX *hash, cc_bytes image, uint64_t start, uint64_t end,
                      cc_error *err) {
    cc_bytes range;
    return cc_read_at(image, "PE contents", start, end - start, &range, err) &&
           cc_sha384_add(hash, range, err);
}

/* All but the two fields that signing changes. */
static bool add_headers(EVP_MD_CTX *hash, cc_bytes image, const pe_layout *pe, cc_error *err) {
    uint64_t checksum = pe->optional_offset + OPTIONAL_CHECKSUM;
    uint64_t entry = pe->optional_offset + OPTIONAL_CERTIFICATES;
    if (!add_range(hash, image, 0, checksum, err)) {
        return false;
    }
    if (!pe->has_certificate_entry) {
        return add_range(hash, image, checksum + CHECKSUM_SIZE, pe->headers_size, err);
    }
    return add_range(hash, image, checksum + CHECKSUM_SIZE, entry, err) &&
           add_range(hash, image, entry + DIRECTORY_SIZE, pe->headers_size, err);
}

/* The firmware skips a gap between sections, and a byte in one would change no register. */
static bool add_body(EVP_MD_CTX *hash, cc_bytes image, const pe_layout *pe, cc_error *err) {
    uint64_t end = pe->headers_size;
    for (size_t i = 0; i < pe->section_count; i++) {
        if (pe->sections[i].size > 0 && pe->sections[i].offset != end) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the PE sections overlap or leave a gap");
        }
        end += pe->sections[i].size;
    }
    if (end + pe->certificates_size > image.len) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the file is shorter than its PE headers say");
    }
    return add_range(hash, image, pe->headers_size, image.len - pe->certificates_size, err);
}

bool cc_authenticode_sha384(cc_bytes image, uint8_t out[CC_REGISTER_SIZE], cc_error *err) {
    pe_layout pe = {0};
    CC_AUTO(EVP_MD_CTX) *hash = NULL;
    return read_layout(image, &pe, err) && cc_sha384_start(&hash, err) &&
           add_headers(hash, image, &pe, err) && add_body(hash, image, &pe, err) &&
           cc_sha384_finish(hash, out, err);
}
