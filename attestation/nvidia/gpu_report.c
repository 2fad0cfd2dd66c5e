#include "attestation/nvidia/gpu_report.h"

#include <stdio.h>
#include <string.h>

#include "common/text.h"

#define SIGNATURE_SIZE 96
#define DMTF_MEASUREMENT 1

/* Each message begins with SPDM's version and its own code. */
static const uint8_t REQUEST[] = {0x11, 0xe0};
static const uint8_t RESPONSE[] = {0x11, 0x60};
static const uint8_t SIGN_ALL_BLOCKS[] = {0x01, 0xff};

/* "NVIDIA Opaque Data Format", in NVIDIA's attestation specifications. */
static const char OPAQUE_MAGIC[] = "NVDAOD";
#define OPAQUE_MAJOR_MAX 2
#define FIELD_DRIVER_VERSION 3
#define FIELD_VBIOS_VERSION 6
#define FIELD_FWID 20
#define VBIOS_VERSION_SIZE 8

static bool expect(cc_bytes *in, cc_bytes expected, const char *otherwise, cc_error *err) {
    return cc_bytes_take_prefix(in, expected) || CC_FAIL(err, CC_ERR_MALFORMED, "%s", otherwise);
}

static bool read_request(cc_bytes *in, cc_gpu_report *report, cc_error *err) {
    return expect(in, CC_BYTES_OF(REQUEST), "it does not begin with an SPDM 1.1 request", err) &&
           expect(in, CC_BYTES_OF(SIGN_ALL_BLOCKS),
                  "its request does not ask for all measurements, signed", err) &&
           cc_read_bytes(in, "the nonce", CC_GPU_NONCE_SIZE, &report->nonce, err) &&
           cc_read_skip(in, "the slot", 1, err);
}

static bool read_block(cc_bytes *record, cc_gpu_report *report, cc_error *err) {
    uint8_t index;
    uint8_t specification;
    cc_bytes block;
    cc_bytes value;
    if (!cc_read_u8(record, "a block's index", &index, err) ||
        !cc_read_u8(record, "a block's specification", &specification, err) ||
        !cc_read_sized16(record, "a measurement block", &block, err) ||
        !cc_read_skip(&block, "a measurement's type", 1, err) ||
        !cc_read_sized16(&block, "a measurement", &value, err) ||
        !cc_read_end(block, "a measurement", err)) {
        return false;
    }
    if (specification != DMTF_MEASUREMENT || report->measurements[index].data != NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "block %u is repeated, or not in DMTF's format",
                       index);
    }
    report->measurements[index] = value;
    return true;
}

static bool read_record(cc_bytes *in, cc_gpu_report *report, cc_error *err) {
    uint32_t sizes; /* The count of blocks in 8 bits, then the record's length in 24. */
    cc_bytes record;
    if (!cc_read_le32(in, "the size of the measurement record", &sizes, err) ||
        !cc_read_bytes(in, "the measurement record", sizes >> 8, &record, err)) {
        return false;
    }
    for (uint32_t i = 0; i < (sizes & 0xff); i++) {
        if (!read_block(&record, report, err)) {
            return false;
        }
    }
    return cc_read_end(record, "the last measurement block", err);
}

static bool read_opaque_header(cc_bytes *in, cc_error *err) {
    uint16_t profile;
    uint8_t major;
    if (!cc_read_le16(in, "the opaque data's profile", &profile, err) ||
        !cc_read_u8(in, "the opaque data's major version", &major, err) ||
        !cc_read_skip(in, "the opaque data's minor version", 3, err)) {
        return false;
    }
    if (profile != 0 || major > OPAQUE_MAJOR_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "its opaque data has profile %u and version %u, but only profile 0 up to "
                       "version %d is known; look for a newer cc-verify",
                       profile, major, OPAQUE_MAJOR_MAX);
    }
    return true;
}

static bool set_driver_version(cc_gpu_report *report, cc_bytes text, cc_error *err) {
    while (text.len > 0 && text.data[text.len - 1] == 0) {
        text.len--;
    }
    if (text.len == 0 || text.len >= CC_GPU_VERSION_SIZE || !cc_text_is_printable(text)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the driver version is missing, or not short text");
    }
    memcpy(report->driver_version, text.data, text.len);
    return true;
}

static bool set_vbios_version(cc_gpu_report *report, cc_bytes value, cc_error *err) {
    if (value.len != VBIOS_VERSION_SIZE) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the VBIOS version has %zu bytes, not %d", value.len,
                       VBIOS_VERSION_SIZE);
    }
    (void)snprintf(report->vbios_version, sizeof report->vbios_version, "%02X.%02X.%02X.%02X.%02X",
                   value.data[3], value.data[2], value.data[1], value.data[0], value.data[4]);
    return true;
}

/* Fields come in any order, and newer drivers add types. */
static bool parse_opaque_data(cc_bytes in, cc_gpu_report *report, cc_error *err) {
    report->versioned_opaque_data = cc_bytes_take_prefix(&in, cc_bytes_of_text(OPAQUE_MAGIC));
    if (report->versioned_opaque_data && !read_opaque_header(&in, err)) {
        return false;
    }
    cc_bytes driver = {0};
    cc_bytes vbios = {0};
    while (in.len > 0) {
        uint16_t type;
        cc_bytes value;
        if (!cc_read_le16(&in, "an opaque field's type", &type, err) ||
            (report->versioned_opaque_data && !cc_read_skip(&in, "its value's type", 2, err)) ||
            !cc_read_sized16(&in, "an opaque field", &value, err)) {
            return false;
        }
        cc_bytes *wanted = type == FIELD_DRIVER_VERSION  ? &driver
                           : type == FIELD_VBIOS_VERSION ? &vbios
                           : type == FIELD_FWID          ? &report->fwid
                                                         : NULL;
        if (wanted == NULL) {
            continue;
        }
        if (wanted->data != NULL) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "opaque field %u is repeated", type);
        }
        *wanted = value;
    }
    if (report->fwid.data != NULL && report->fwid.len != CC_GPU_FWID_SIZE) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the FWID has %zu bytes, not %d", report->fwid.len,
                       CC_GPU_FWID_SIZE);
    }
    return set_driver_version(report, driver, err) && set_vbios_version(report, vbios, err);
}

bool cc_gpu_report_detect(cc_bytes bytes) {
    return cc_bytes_start_with(bytes, CC_BYTES_OF(REQUEST));
}

bool cc_gpu_report_parse(cc_bytes bytes, cc_gpu_report *out, cc_error *err) {
    cc_gpu_report report = {0};
    cc_bytes in = bytes;
    cc_bytes opaque;
    if (!read_request(&in, &report, err) ||
        !expect(&in, CC_BYTES_OF(RESPONSE), "no SPDM 1.1 response follows its request", err) ||
        !cc_read_skip(&in, "the response's parameters", 2, err) ||
        !read_record(&in, &report, err) ||
        !cc_read_skip(&in, "the GPU's own nonce", CC_GPU_NONCE_SIZE, err) ||
        !cc_read_sized16(&in, "the opaque data", &opaque, err) ||
        !cc_read_bytes(&in, "the signature", SIGNATURE_SIZE, &report.signature, err) ||
        !(cc_bytes_all_zero(in) || cc_read_end(in, "the signature", err)) ||
        !parse_opaque_data(opaque, &report, err)) {
        return false;
    }
    report.whole = (cc_bytes){bytes.data, bytes.len - in.len};
    report.signed_bytes = (cc_bytes){bytes.data, report.whole.len - SIGNATURE_SIZE};
    *out = report;
    return true;
}
