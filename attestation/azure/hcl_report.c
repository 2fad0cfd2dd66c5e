#include "attestation/azure/hcl_report.h"

#include <string.h>

#include "attestation/core/jwk.h"
#include "attestation/snp/report.h"
#include "common/text.h"

#define MAGIC "HCLA"
#define HEADER_SIZE 32
#define REQUEST_VERSION 1
#define KEY_ID "HCLAkPub"

bool cc_hcl_report_detect(cc_bytes bytes) {
    return cc_bytes_start_with(bytes, cc_bytes_of_text(MAGIC));
}

static const EVP_MD *hash_of(uint32_t number) {
    return number == 1   ? EVP_sha256()
           : number == 2 ? EVP_sha384()
           : number == 3 ? EVP_sha512()
                         : NULL;
}

bool cc_hcl_report_parse(cc_bytes bytes, cc_hcl_report *out, cc_error *err) {
    if (!cc_hcl_report_detect(bytes)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the HCL report does not begin with " MAGIC);
    }
    /* The header and the sizes are not signed. They only locate what is. */
    cc_hcl_report report;
    uint32_t version;
    uint32_t type;
    uint32_t hash;
    if (!cc_read_skip(&bytes, "the HCL header", HEADER_SIZE, err) ||
        !cc_read_bytes(&bytes, "the hardware report", CC_SNP_REPORT_SIZE, &report.hardware_report,
                       err) ||
        !cc_read_skip(&bytes, "the size of the HCL request", 4, err) ||
        !cc_read_le32(&bytes, "the version of the HCL request", &version, err) ||
        !cc_read_le32(&bytes, "the report type", &type, err) ||
        !cc_read_le32(&bytes, "the hash type", &hash, err) ||
        !cc_read_sized32(&bytes, "the runtime data", &report.runtime_data, err)) {
        return false;
    }
    report.hash = hash_of(hash);
    if (version != REQUEST_VERSION || (type != CC_HCL_SNP && type != CC_HCL_TDX) ||
        report.hash == NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "expected an HCL request of version 1, type 2 (SNP) or 4 (TDX) and hash 1 "
                       "to 3, but found %u, %u and %u; is this a confidential VM?",
                       version, type, hash);
    }
    if (report.runtime_data.len > CC_HCL_RUNTIME_DATA_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the runtime data has more than %d bytes",
                       CC_HCL_RUNTIME_DATA_MAX);
    }
    if (!cc_bytes_all_zero(bytes) && !cc_read_end(bytes, "the runtime data", err)) {
        return false;
    }
    report.type = (cc_hcl_type)type;
    *out = report;
    return true;
}

bool cc_hcl_report_data(const cc_hcl_report *report, uint8_t out[CC_HCL_REPORT_DATA_SIZE],
                        cc_error *err) {
    memset(out, 0, CC_HCL_REPORT_DATA_SIZE);
    return cc_digest(report->hash, report->runtime_data, out, err);
}

void cc_hcl_runtime_drop(cc_hcl_runtime *runtime) {
    EVP_PKEY_free(runtime->attestation_key);
    json_decref(runtime->configuration);
    cc_buffer_drop(&runtime->user_data);
}

bool cc_hcl_runtime_parse(cc_bytes runtime_data, cc_hcl_runtime *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    const char *user_data = "";
    if (!cc_json_parse(runtime_data, "the runtime data", &json, err) ||
        !cc_json_unpack(json, "the runtime data", err, "{s?O, s?s}", "vm-configuration",
                        &out->configuration, "user-data", &user_data) ||
        !cc_hex_decode(cc_bytes_of_text(user_data), "user-data", &out->user_data, err)) {
        return false;
    }
    /* Its key_ops is ignored: old paravisors wrote "encrypt". */
    json_t *key = cc_jwk_find(json, KEY_ID);
    if (key == NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the runtime data must have one key named " KEY_ID);
    }
    return cc_jwk_rsa(key, &out->attestation_key, err) || CC_FAIL_CONTEXT(err, KEY_ID);
}
