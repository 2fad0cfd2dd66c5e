#include "attestation/tdx/tdx_quote.h"

#include <string.h>

#include "common/text.h"

#define TEE_TYPE_SGX 0
#define LAST_PLATFORM_ID_CERTIFICATION 3 /* Types 1 to 3 are a PPID, plain or encrypted. */

const uint8_t cc_tdx_intel_qe_vendor[16] = {0x93, 0x9a, 0x72, 0x33, 0xf7, 0x9c, 0x4c, 0xa9,
                                            0x94, 0x0a, 0x0d, 0xb3, 0x95, 0x7f, 0x06, 0x07};

typedef struct {
    uint16_t version;
    uint16_t key_type;
    uint32_t tee_type;
    cc_bytes vendor;
} quote_header;

static bool read_header(cc_bytes *in, quote_header *out, cc_error *err) {
    return cc_read_le16(in, "version", &out->version, err) &&
           cc_read_le16(in, "attestation key type", &out->key_type, err) &&
           cc_read_le32(in, "TEE type", &out->tee_type, err) &&
           cc_read_skip(in, "reserved header field", 4, err) &&
           cc_read_bytes(in, "QE vendor", sizeof cc_tdx_intel_qe_vendor, &out->vendor, err) &&
           cc_read_skip(in, "user data", CC_TDX_USER_DATA_SIZE, err);
}

static bool is_from_intel(const quote_header *header) {
    return cc_bytes_equal(header->vendor, CC_BYTES_OF(cc_tdx_intel_qe_vendor));
}

static bool check_header(const quote_header *header, cc_error *err) {
    if (header->tee_type == TEE_TYPE_SGX) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "it is from an SGX enclave (TEE type 0); only TDX (0x81) is supported");
    }
    if (header->tee_type != CC_TDX_TEE_TYPE) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected TEE type 0x81 (TDX), found 0x%x",
                       header->tee_type);
    }
    if (header->version != 4 && header->version != 5) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected version 4 or 5, found %u", header->version);
    }
    if (header->key_type != CC_TDX_KEY_TYPE_P256) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "expected attestation key type 2 (ECDSA P-256), found %u", header->key_type);
    }
    if (!is_from_intel(header)) {
        char found[CC_HEX_SIZE(sizeof cc_tdx_intel_qe_vendor)];
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected Intel's quoting enclave, found vendor %s",
                       cc_hex_encode(header->vendor, found));
    }
    return true;
}

/* Version 4 has no descriptor, and always the first type. */
static bool read_body(cc_bytes *in, uint16_t version, cc_tdx_body *out, cc_error *err) {
    if (version == 4) {
        return cc_tdx_body_read(in, CC_TDX_BODY_1_0, out, err);
    }
    uint16_t type = 0;
    uint32_t size = 0;
    if (!cc_read_le16(in, "body type", &type, err) || !cc_read_le32(in, "body size", &size, err)) {
        return false;
    }
    size_t expected = cc_tdx_body_size(type);
    if (expected == 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected body type 2, 3 or 4, found %u", type);
    }
    if (size != expected) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a body of type %u has %zu bytes, not %u", type,
                       expected, size);
    }
    return cc_tdx_body_read(in, type, out, err);
}

static bool parse_qe_report(cc_bytes in, cc_tdx_qe_report *out, cc_error *err) {
    return cc_read_skip(&in, "CPUSVN", 16, err) &&
           cc_read_copy(&in, "MISCSELECT", sizeof out->misc_select, out->misc_select, err) &&
           cc_read_skip(&in, "reserved", 28, err) &&
           cc_read_copy(&in, "ATTRIBUTES", sizeof out->attributes, out->attributes, err) &&
           cc_read_skip(&in, "MRENCLAVE", 32, err) && cc_read_skip(&in, "reserved", 32, err) &&
           cc_read_copy(&in, "MRSIGNER", sizeof out->mr_signer, out->mr_signer, err) &&
           cc_read_skip(&in, "reserved", 96, err) &&
           cc_read_le16(&in, "ISVPRODID", &out->product_id, err) &&
           cc_read_le16(&in, "ISVSVN", &out->svn, err) && cc_read_skip(&in, "reserved", 60, err) &&
           cc_read_copy(&in, "REPORTDATA", sizeof out->key_digest, out->key_digest, err);
}

/* Certification data ends whatever holds it. */
static bool parse_certification(cc_bytes in, const char *field, uint16_t expected_type,
                                cc_bytes *out, cc_error *err) {
    uint16_t type = 0;
    if (!cc_read_le16(&in, field, &type, err)) {
        return false;
    }
    if (type >= 1 && type <= LAST_PLATFORM_ID_CERTIFICATION) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "it carries a platform id (certification data type %u) in place of the PCK "
                       "certificate chain. The host has no PCK certificate yet: register it with "
                       "Intel, point its quote service at a PCCS, and get a new quote",
                       type);
    }
    if (type != expected_type) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected certification data type %u (%s), found %u",
                       expected_type, field, type);
    }
    return cc_read_sized32(&in, field, out, err) && cc_read_end(in, field, err);
}

static bool parse_qe_certification(cc_bytes in, cc_tdx_quote *quote, cc_error *err) {
    if (!cc_read_bytes(&in, "QE report", CC_TDX_QE_REPORT_SIZE, &quote->qe_report, err) ||
        !parse_qe_report(quote->qe_report, &quote->qe, err) ||
        !cc_read_bytes(&in, "QE signature", CC_TDX_SIGNATURE_SIZE, &quote->qe_signature, err) ||
        !cc_read_sized16(&in, "QE authentication data", &quote->qe_auth_data, err) ||
        !parse_certification(in, "PCK certificate chain", CC_TDX_CERTIFICATION_PCK_CHAIN,
                             &quote->pck_chain, err)) {
        return false;
    }
    if (quote->pck_chain.len > CC_TDX_PCK_CHAIN_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the PCK certificate chain has %zu bytes; the limit is %d",
                       quote->pck_chain.len, CC_TDX_PCK_CHAIN_MAX);
    }
    return true;
}

static bool parse_signature_data(cc_bytes in, cc_tdx_quote *quote, cc_error *err) {
    cc_bytes certification;
    return cc_read_bytes(&in, "signature", CC_TDX_SIGNATURE_SIZE, &quote->signature, err) &&
           cc_read_bytes(&in, "attestation key", CC_TDX_KEY_SIZE, &quote->attestation_key, err) &&
           parse_certification(in, "QE certification data", CC_TDX_CERTIFICATION_QE_REPORT,
                               &certification, err) &&
           parse_qe_certification(certification, quote, err);
}

static bool parse_quote(cc_bytes bytes, cc_tdx_quote *quote, cc_error *err) {
    cc_bytes in = bytes;
    quote_header header;
    if (!read_header(&in, &header, err) || !check_header(&header, err) ||
        !read_body(&in, header.version, &quote->body, err)) {
        return false;
    }
    quote->version = header.version;
    quote->signed_bytes = (cc_bytes){bytes.data, bytes.len - in.len};

    cc_bytes signature_data;
    if (!cc_read_sized32(&in, "signature data", &signature_data, err) ||
        !parse_signature_data(signature_data, quote, err)) {
        return false;
    }
    if (!cc_bytes_all_zero(in)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "it is followed by %zu bytes that are not zero padding; keep the first %zu",
                       in.len, bytes.len - in.len);
    }
    return true;
}

bool cc_tdx_quote_detect(cc_bytes bytes) {
    quote_header header;
    cc_error ignored;
    /* Either mark will do, so that a quote with the other one damaged gets a precise error. */
    return read_header(&bytes, &header, &ignored) &&
           (is_from_intel(&header) ||
            (header.tee_type == CC_TDX_TEE_TYPE && header.key_type == CC_TDX_KEY_TYPE_P256));
}

bool cc_tdx_quote_parse(cc_bytes bytes, cc_tdx_quote *out, cc_error *err) {
    cc_tdx_quote quote = {0};
    if (!parse_quote(bytes, &quote, err)) {
        return CC_FAIL_CONTEXT(err, "TD quote");
    }
    *out = quote;
    return true;
}
