#include "attestation/azure/azure_evidence.h"

#include <stdio.h>

#include "attestation/core/encoding.h"

#define HCL_PART "hcl-report.bin"
#define JSON_VERSION_MAX 2

void cc_azure_evidence_drop(cc_azure_evidence *parts) {
    cc_buffer_drop(&parts->hcl_bytes);
    cc_buffer_drop(&parts->vcek);
    cc_buffer_drop(&parts->td_quote);
    cc_buffer_drop(&parts->quote_message);
    cc_buffer_drop(&parts->quote_signature);
    cc_buffer_drop(&parts->stated_nonce);
    for (size_t i = 0; i < CC_PCR_COUNT; i++) {
        cc_buffer_drop(&parts->pcr_values[i]);
    }
}

static bool has_part(const cc_evidence *evidence, const char *name) {
    cc_bytes part;
    return cc_evidence_part(evidence, name, &part);
}

/* Trustee's first shape has no version, and shorter names. */
static bool is_unversioned(const json_t *json) {
    return json_is_object(json_object_get(json, "quote")) &&
           json_object_get(json, "report") != NULL;
}

bool cc_azure_evidence_detect(const cc_evidence *evidence) {
    return has_part(evidence, HCL_PART) || cc_hcl_report_detect(evidence->bytes) ||
           json_object_get(evidence->json, "hcl_report") != NULL || is_unversioned(evidence->json);
}

/* `values` is an array from PCR 0 on, or an object keyed by the register's number. */
static bool read_pcrs(const json_t *values, cc_azure_evidence *parts, cc_error *err) {
    size_t count = 0;
    for (size_t i = 0; i < CC_PCR_COUNT; i++) {
        char key[8];
        (void)snprintf(key, sizeof key, "%zu", i);
        json_t *value =
            json_is_array(values) ? json_array_get(values, i) : json_object_get(values, key);
        if (value == NULL) {
            continue;
        }
        if (!cc_decode_json_bytes(value, "a PCR", &parts->pcr_values[i], err)) {
            return false;
        }
        /* Values of other sizes could shift bytes between registers under the same digest. */
        if (parts->pcr_values[i].len != CC_TPM_DIGEST_SIZE) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "PCR %zu has %zu bytes, not %d", i,
                           parts->pcr_values[i].len, CC_TPM_DIGEST_SIZE);
        }
        count++;
    }
    if (count == 0 || count != json_array_size(values) + json_object_size(values)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected values of SHA-256 PCRs, numbered 0 to %d",
                       CC_PCR_COUNT - 1);
    }
    return true;
}

static bool read_required(const json_t *json, const char *key, cc_buffer *out, cc_error *err) {
    return cc_decode_json_bytes(json_object_get(json, key), key, out, err);
}

static bool read_optional(const json_t *json, const char *key, cc_buffer *out, cc_error *err) {
    const json_t *value = json_object_get(json, key);
    return value == NULL || json_is_null(value) || read_required(json, key, out, err);
}

static bool read_json(json_t *json, cc_azure_evidence *parts, cc_error *err) {
    json_int_t version = 0;
    if (!cc_json_unpack(json, "the evidence's version", err, "{s?I}", "version", &version)) {
        return false;
    }
    if (version < 0 || version > JSON_VERSION_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the evidence has version %lld, but only those up to %d are known; look "
                       "for a newer cc-verify",
                       version, JSON_VERSION_MAX);
    }
    bool unversioned = is_unversioned(json);
    const json_t *quote = json_object_get(json, unversioned ? "quote" : "tpm_quote");
    if (!json_is_object(quote)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the evidence has no tpm_quote object");
    }
    parts->has_quote = true;
    return read_required(json, unversioned ? "report" : "hcl_report", &parts->hcl_bytes, err) &&
           read_optional(json, "vcek", &parts->vcek, err) &&
           read_optional(json, "td_quote", &parts->td_quote, err) &&
           read_required(quote, "message", &parts->quote_message, err) &&
           read_required(quote, "signature", &parts->quote_signature, err) &&
           read_pcrs(json_object_get(quote, "pcrs"), parts, err);
}

static bool read_part(const cc_evidence *evidence, const char *name, cc_buffer *out,
                      cc_error *err) {
    cc_bytes part;
    if (!cc_evidence_part(evidence, name, &part)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the folder has no %s", name);
    }
    return cc_decode_input(part, out, err);
}

static bool read_optional_part(const cc_evidence *evidence, const char *name, cc_buffer *out,
                               cc_error *err) {
    return !has_part(evidence, name) || read_part(evidence, name, out, err);
}

static bool read_folder(const cc_evidence *evidence, cc_azure_evidence *parts, cc_error *err) {
    parts->has_quote = true;
    parts->has_stated_nonce = has_part(evidence, "nonce.hex");
    CC_AUTO(cc_buffer) pcrs_text = {0};
    CC_AUTO(json_t) *pcrs = NULL;
    return read_part(evidence, HCL_PART, &parts->hcl_bytes, err) &&
           read_part(evidence, "quote.msg", &parts->quote_message, err) &&
           read_part(evidence, "quote.sig", &parts->quote_signature, err) &&
           read_optional_part(evidence, "td-quote.bin", &parts->td_quote, err) &&
           read_optional_part(evidence, "nonce.hex", &parts->stated_nonce, err) &&
           read_part(evidence, "pcrs.json", &pcrs_text, err) &&
           cc_json_parse(cc_buffer_bytes(&pcrs_text), "pcrs.json", &pcrs, err) &&
           read_pcrs(json_object_get(pcrs, "sha256"), parts, err);
}

static bool read_parts(const cc_evidence *evidence, cc_azure_evidence *parts, cc_error *err) {
    if (has_part(evidence, HCL_PART)) {
        return read_folder(evidence, parts, err);
    }
    if (evidence->json != NULL) {
        return read_json(evidence->json, parts, err);
    }
    return cc_buffer_append(&parts->hcl_bytes, evidence->bytes, err);
}

static bool parse_quote(cc_azure_evidence *parts, cc_error *err) {
    CC_AUTO(cc_buffer) signature = cc_buffer_move(&parts->quote_signature);
    if (!cc_tpm_quote_parse(cc_buffer_bytes(&parts->quote_message), &parts->quote, err) ||
        !cc_tpm_signature_unwrap(cc_buffer_bytes(&signature), &parts->quote_signature, err)) {
        return false;
    }
    for (unsigned i = 0; i < CC_PCR_COUNT; i++) {
        if ((parts->quote.selected >> i & 1) == 0) {
            continue;
        }
        if (parts->pcr_values[i].len == 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED,
                           "the vTPM quote covers PCR %u, whose value is not given", i);
        }
        parts->pcrs[i] = cc_buffer_bytes(&parts->pcr_values[i]);
    }
    return true;
}

bool cc_azure_evidence_read(const cc_evidence *evidence, cc_azure_evidence *out, cc_error *err) {
    return read_parts(evidence, out, err) &&
           cc_hcl_report_parse(cc_buffer_bytes(&out->hcl_bytes), &out->hcl, err) &&
           (!out->has_quote || parse_quote(out, err));
}
