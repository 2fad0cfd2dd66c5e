/* The virtee/sev crate, and so Trustee, keeps a report as an object of its fields. Written out
 * again they give the bytes that were signed, or else the signature check fails. */
#include <string.h>

#include "attestation/core/encoding.h"
#include "attestation/snp/product.h"

static bool read_number(const json_t *object, const char *key, uint64_t max, uint64_t *out,
                        cc_error *err) {
    const json_t *value = json_object_get(object, key);
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    if (number < 0 || (uint64_t)number > max) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the report's %s is missing or out of range", key);
    }
    *out = (uint64_t)number;
    return true;
}

static bool read_u8(const json_t *object, const char *key, uint8_t *out, cc_error *err) {
    uint64_t number = 0;
    bool ok = read_number(object, key, UINT8_MAX, &number, err);
    *out = (uint8_t)number;
    return ok;
}

static bool read_u32(const json_t *object, const char *key, uint32_t *out, cc_error *err) {
    uint64_t number = 0;
    bool ok = read_number(object, key, UINT32_MAX, &number, err);
    *out = (uint32_t)number;
    return ok;
}

static bool read_u64(const json_t *object, const char *key, uint64_t *out, cc_error *err) {
    return read_number(object, key, UINT64_MAX, out, err);
}

static bool read_array(const json_t *object, const char *key, size_t len, uint8_t *out,
                       cc_error *err) {
    CC_AUTO(cc_buffer) bytes = {0};
    if (!cc_decode_json_bytes(json_object_get(object, key), key, &bytes, err)) {
        return false;
    }
    cc_bytes in = cc_buffer_bytes(&bytes);
    return cc_read_copy(&in, key, len, out, err) && cc_read_end(in, key, err);
}

#define READ_ARRAY(object, key, array, err) read_array(object, key, sizeof(array), array, err)

static bool read_tcb(const json_t *object, const char *key, uint64_t *out, cc_error *err) {
    const json_t *levels = json_object_get(object, key);
    cc_snp_product layout =
        json_is_integer(json_object_get(levels, "fmc")) ? CC_SNP_TURIN : CC_SNP_MILAN;
    cc_snp_tcb tcb = {0};
    for (cc_snp_component part = 0; part < CC_SNP_COMPONENT_COUNT; part++) {
        if (cc_snp_has_component(layout, part) &&
            !read_u8(levels, cc_snp_component_name(part), &tcb.level[part], err)) {
            return CC_FAIL_CONTEXT(err, "%s", key);
        }
    }
    *out = cc_snp_tcb_pack(layout, tcb);
    return true;
}

/* {"current": {"major": ...}}, or "current_major" from older versions of the crate. */
static bool read_firmware(const json_t *object, const char *key, cc_snp_firmware *out,
                          cc_error *err) {
    const json_t *nested = json_object_get(object, key);
    const char *const names[] = {"major", "minor", "build"};
    uint8_t *const parts[] = {&out->major, &out->minor, &out->build};
    for (size_t i = 0; i < CC_COUNT(names); i++) {
        char flat[32];
        (void)snprintf(flat, sizeof flat, "%s_%s", key, names[i]);
        if (!(nested != NULL ? read_u8(nested, names[i], parts[i], err)
                             : read_u8(object, flat, parts[i], err))) {
            return false;
        }
    }
    return true;
}

static bool read_newer_fields(const json_t *f, cc_snp_report *r, cc_error *err) {
    return (r->version < 3 || (read_u8(f, "cpuid_fam_id", &r->cpuid.family, err) &&
                               read_u8(f, "cpuid_mod_id", &r->cpuid.model, err) &&
                               read_u8(f, "cpuid_step", &r->cpuid.stepping, err))) &&
           (r->version < 5 || (read_u64(f, "launch_mit_vector", &r->launch_mit_vector, err) &&
                               read_u64(f, "current_mit_vector", &r->current_mit_vector, err)));
}

bool cc_snp_report_from_json(const json_t *fields, cc_snp_report *out, cc_error *err) {
    const json_t *signature = json_object_get(fields, "signature");
    const char *key_info = json_object_get(fields, "key_info") ? "key_info" : "_author_key_en";
    cc_snp_report r = {0};
    if (!read_u32(fields, "version", &r.version, err) ||
        !read_u32(fields, "guest_svn", &r.guest_svn, err) ||
        !read_u64(fields, "policy", &r.policy, err) ||
        !READ_ARRAY(fields, "family_id", r.family_id, err) ||
        !READ_ARRAY(fields, "image_id", r.image_id, err) ||
        !read_u32(fields, "vmpl", &r.vmpl, err) ||
        !read_u32(fields, "sig_algo", &r.signature_algo, err) ||
        !read_tcb(fields, "current_tcb", &r.current_tcb, err) ||
        !read_u64(fields, "plat_info", &r.platform_info, err) ||
        !read_u32(fields, key_info, &r.key_info, err) ||
        !READ_ARRAY(fields, "report_data", r.report_data, err) ||
        !READ_ARRAY(fields, "measurement", r.measurement, err) ||
        !READ_ARRAY(fields, "host_data", r.host_data, err) ||
        !READ_ARRAY(fields, "id_key_digest", r.id_key_digest, err) ||
        !READ_ARRAY(fields, "author_key_digest", r.author_key_digest, err) ||
        !READ_ARRAY(fields, "report_id", r.report_id, err) ||
        !READ_ARRAY(fields, "report_id_ma", r.report_id_ma, err) ||
        !read_tcb(fields, "reported_tcb", &r.reported_tcb, err) ||
        !READ_ARRAY(fields, "chip_id", r.chip_id, err) ||
        !read_tcb(fields, "committed_tcb", &r.committed_tcb, err) ||
        !read_firmware(fields, "current", &r.current_firmware, err) ||
        !read_firmware(fields, "committed", &r.committed_firmware, err) ||
        !read_tcb(fields, "launch_tcb", &r.launch_tcb, err) ||
        !READ_ARRAY(signature, "r", r.signature_r, err) ||
        !READ_ARRAY(signature, "s", r.signature_s, err) || !read_newer_fields(fields, &r, err)) {
        return false;
    }
    *out = r;
    return true;
}
