#include "attestation/snp/report.h"

#include <inttypes.h>
#include <string.h>

#include "attestation/snp/product.h"

#define VERSION_MIN 2
#define VERSION_MAX 5

typedef enum {
    BYTES,
    LE32,
    LE64
} field_type;

#define FIELD(offset, since, member)                                                               \
    {                                                                                              \
        (offset), offsetof(cc_snp_report, member), sizeof(((cc_snp_report *)0)->member), (since),  \
            _Generic(((cc_snp_report *)0)->member, uint32_t                                        \
                     : LE32, uint64_t                                                              \
                     : LE64, default                                                               \
                     : BYTES)                                                                      \
    }

/* Firmware ABI, table "ATTESTATION_REPORT Structure". `since` is the first version to have it. */
static const struct {
    size_t offset, member, size;
    uint32_t since;
    field_type type;
} fields[] = {
    FIELD(0x000, 0, version),
    FIELD(0x004, 0, guest_svn),
    FIELD(0x008, 0, policy),
    FIELD(0x010, 0, family_id),
    FIELD(0x020, 0, image_id),
    FIELD(0x030, 0, vmpl),
    FIELD(0x034, 0, signature_algo),
    FIELD(0x038, 0, current_tcb),
    FIELD(0x040, 0, platform_info),
    FIELD(0x048, 0, key_info),
    FIELD(0x050, 0, report_data),
    FIELD(0x090, 0, measurement),
    FIELD(0x0C0, 0, host_data),
    FIELD(0x0E0, 0, id_key_digest),
    FIELD(0x110, 0, author_key_digest),
    FIELD(0x140, 0, report_id),
    FIELD(0x160, 0, report_id_ma),
    FIELD(0x180, 0, reported_tcb),
    FIELD(0x188, 3, cpuid),
    FIELD(0x1A0, 0, chip_id),
    FIELD(0x1E0, 0, committed_tcb),
    FIELD(0x1E8, 0, current_firmware),
    FIELD(0x1EC, 0, committed_firmware),
    FIELD(0x1F0, 0, launch_tcb),
    FIELD(0x1F8, 5, launch_mit_vector),
    FIELD(0x200, 5, current_mit_vector),
    FIELD(0x2A0, 0, signature_r),
    FIELD(0x2E8, 0, signature_s),
};

static bool read_field(cc_bytes raw, size_t index, cc_snp_report *report, cc_error *err) {
    void *member = (uint8_t *)report + fields[index].member;
    cc_bytes in;
    if (!cc_read_at(raw, "a field", fields[index].offset, fields[index].size, &in, err)) {
        return false;
    }
    switch (fields[index].type) {
    case LE32:
        return cc_read_le32(&in, "a field", member, err);
    case LE64:
        return cc_read_le64(&in, "a field", member, err);
    default:
        return cc_read_copy(&in, "a field", in.len, member, err);
    }
}

bool cc_snp_report_read(cc_bytes *in, cc_snp_report *out, cc_error *err) {
    cc_bytes rest = *in;
    cc_bytes raw;
    if (!cc_read_bytes(&rest, "an SEV-SNP report", CC_SNP_REPORT_SIZE, &raw, err)) {
        return false;
    }
    cc_snp_report report = {0};
    for (size_t i = 0; i < CC_COUNT(fields); i++) {
        if (report.version >= fields[i].since && !read_field(raw, i, &report, err)) {
            return false;
        }
    }
    if (report.version < VERSION_MIN || report.version > VERSION_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the SEV-SNP report has version %u; this program knows versions %d to %d",
                       report.version, VERSION_MIN, VERSION_MAX);
    }
    *in = rest;
    *out = report;
    return true;
}

void cc_snp_report_write(const cc_snp_report *report, uint8_t out[CC_SNP_REPORT_SIZE]) {
    memset(out, 0, CC_SNP_REPORT_SIZE);
    for (size_t i = 0; i < CC_COUNT(fields); i++) {
        const void *member = (const uint8_t *)report + fields[i].member;
        if (report->version < fields[i].since) {
            continue;
        }
        if (fields[i].type == BYTES) {
            memcpy(out + fields[i].offset, member, fields[i].size);
        } else {
            cc_store_le(out + fields[i].offset, fields[i].size,
                        fields[i].type == LE32 ? *(const uint32_t *)member
                                               : *(const uint64_t *)member);
        }
    }
}

bool cc_snp_report_by_vlek(const cc_snp_report *report) {
    return (report->key_info & CC_SNP_KEY_INFO_SIGNER) == CC_SNP_KEY_INFO_VLEK;
}

static json_t *bits_claim(uint64_t bits) {
    return json_sprintf("0x%" PRIx64, bits);
}

static json_t *firmware_claim(cc_snp_firmware firmware) {
    return json_sprintf("%u.%u.%u", firmware.major, firmware.minor, firmware.build);
}

static json_t *tcb_claim(cc_snp_product product, uint64_t packed) {
    /* Only a Milan or a Genoa makes a report that names no processor. */
    product = product == CC_SNP_PRODUCT_COUNT ? CC_SNP_MILAN : product;
    cc_snp_tcb tcb = cc_snp_tcb_unpack(product, packed);
    CC_AUTO(json_t) *levels = json_object();
    for (cc_snp_component part = 0; part < CC_SNP_COMPONENT_COUNT; part++) {
        if (cc_snp_has_component(product, part) &&
            json_object_set_new(levels, cc_snp_component_name(part),
                                json_integer(tcb.level[part])) != 0) {
            return NULL;
        }
    }
    return CC_MOVE(levels);
}

static const char *signer_name(const cc_snp_report *report) {
    switch (report->key_info & (CC_SNP_KEY_INFO_SIGNER | CC_SNP_KEY_INFO_MASKED)) {
    case CC_SNP_KEY_INFO_VCEK:
        return "vcek";
    case CC_SNP_KEY_INFO_VLEK:
        return "vlek";
    default:
        return "none";
    }
}

json_t *cc_snp_report_claims(const cc_snp_report *report, cc_snp_product product) {
    bool known = product != CC_SNP_PRODUCT_COUNT;
    uint32_t cpuid = cc_snp_cpuid_number(report->cpuid);
    bool vectors = report->version >= 5;
    const struct {
        const char *name;
        json_t *value;
    } claims[] = {
        {"version", json_integer(report->version)},
        {"product", known ? json_string(cc_snp_product_name(product)) : json_null()},
        {"cpuid", cpuid != 0 ? json_sprintf("%06x", cpuid) : json_null()},
        {"signing_key", json_string(signer_name(report))},
        {"vmpl", json_integer(report->vmpl)},
        {"debug", json_boolean(report->policy & CC_SNP_POLICY_DEBUG)},
        {"guest_svn", json_integer(report->guest_svn)},
        {"measurement", cc_json_hex(CC_BYTES_OF(report->measurement))},
        {"report_data", cc_json_hex(CC_BYTES_OF(report->report_data))},
        {"host_data", cc_json_hex(CC_BYTES_OF(report->host_data))},
        {"chip_id", cc_json_hex(CC_BYTES_OF(report->chip_id))},
        {"reported_tcb", tcb_claim(product, report->reported_tcb)},
        {"current_tcb", tcb_claim(product, report->current_tcb)},
        {"committed_tcb", tcb_claim(product, report->committed_tcb)},
        {"launch_tcb", tcb_claim(product, report->launch_tcb)},
        {"current_firmware", firmware_claim(report->current_firmware)},
        {"committed_firmware", firmware_claim(report->committed_firmware)},
        {"launch_mitigations", vectors ? bits_claim(report->launch_mit_vector) : json_null()},
        {"current_mitigations", vectors ? bits_claim(report->current_mit_vector) : json_null()},
        {"policy", bits_claim(report->policy)},
        {"platform_info", bits_claim(report->platform_info)},
        {"family_id", cc_json_hex(CC_BYTES_OF(report->family_id))},
        {"image_id", cc_json_hex(CC_BYTES_OF(report->image_id))},
        {"id_key_digest", cc_json_hex(CC_BYTES_OF(report->id_key_digest))},
        {"author_key_digest", cc_json_hex(CC_BYTES_OF(report->author_key_digest))},
        {"report_id", cc_json_hex(CC_BYTES_OF(report->report_id))},
        {"report_id_ma", cc_json_hex(CC_BYTES_OF(report->report_id_ma))},
    };
    CC_AUTO(json_t) *object = json_object();
    bool whole = true;
    for (size_t i = 0; i < CC_COUNT(claims); i++) {
        whole &= json_object_set_new(object, claims[i].name, claims[i].value) == 0;
    }
    return whole ? CC_MOVE(object) : NULL;
}
