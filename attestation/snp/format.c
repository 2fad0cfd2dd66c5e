/* The forms that SEV-SNP evidence comes in, and the order of its verification. */
#include <string.h>

#include "attestation/core/encoding.h"
#include "attestation/snp/snp.h"
#include "attestation/snp/steps.h"
#include "attestation/snp/table.h"

/* MSG_REPORT_RSP, as /dev/sev-guest returns it: status 0, the report's size, 24 reserved bytes. */
static const uint8_t response_header[32] = {
    [4] = CC_SNP_REPORT_SIZE & 0xFF, [5] = CC_SNP_REPORT_SIZE >> 8};

static bool starts_like_report(cc_bytes bytes) {
    uint32_t version = 0;
    cc_error ignored;
    return cc_bytes_start_with(bytes, CC_BYTES_OF(response_header)) ||
           (cc_read_le32(&bytes, "version", &version, &ignored) && version >= 1 && version <= 0xFF);
}

/* Where other tools keep the report: Trustee and attestation-rs, and copies of configfs-tsm. */
static const json_t *report_member(const json_t *object) {
    const json_t *report = json_object_get(object, "attestation_report");
    const char *provider = json_string_value(json_object_get(object, "provider"));
    if (report == NULL && provider != NULL && strstr(provider, "sev_guest") != NULL) {
        report = json_object_get(object, "outblob");
    }
    return report;
}

static bool detect(const cc_evidence *evidence) {
    return report_member(evidence->json) != NULL || starts_like_report(evidence->bytes);
}

static bool unwrap_json(const json_t *object, cc_buffer *out, cc_error *err) {
    const json_t *report = report_member(object);
    if (json_is_object(report)) {
        cc_snp_report fields;
        uint8_t raw[CC_SNP_REPORT_SIZE];
        if (!cc_snp_report_from_json(report, &fields, err)) {
            return false;
        }
        cc_snp_report_write(&fields, raw);
        return cc_buffer_append(out, CC_BYTES_OF(raw), err);
    }
    const json_t *table = json_object_get(object, "auxblob");
    return cc_decode_json_bytes(report, "the report", out, err) &&
           (table == NULL || json_is_null(table) ||
            cc_decode_json_bytes(table, "auxblob", out, err));
}

/* Gives the report and whatever follows it. */
static bool unwrap(const cc_evidence *evidence, cc_buffer *out, cc_error *err) {
    if (evidence->json != NULL) {
        return unwrap_json(evidence->json, out, err);
    }
    cc_bytes bytes = evidence->bytes;
    return (!cc_bytes_start_with(bytes, CC_BYTES_OF(response_header)) ||
            cc_read_skip(&bytes, "the header", sizeof response_header, err)) &&
           cc_buffer_append(out, bytes, err);
}

static bool read_evidence(cc_bytes evidence, cc_snp_report *report, cc_snp_table *table,
                          cc_error *err) {
    return cc_snp_report_read(&evidence, report, err) && cc_snp_table_read(evidence, table, err);
}

bool cc_snp_show(cc_bytes evidence, json_t **claims, cc_error *err) {
    cc_snp_report report;
    cc_snp_table table;
    if (!read_evidence(evidence, &report, &table, err)) {
        return false;
    }
    *claims = cc_snp_report_claims(&report, cc_snp_product_of(report.cpuid));
    return *claims != NULL || CC_FAIL_MEMORY(err);
}

bool cc_snp_appraise(cc_appraisal *appraisal, cc_bytes evidence, cc_snp_report *out,
                     cc_error *err) {
    cc_snp_report report;
    cc_snp_table table;
    if (!read_evidence(evidence, &report, &table, err)) {
        return false;
    }
    for (size_t i = 0; i < table.count; i++) {
        if (!cc_appraisal_add_collateral(appraisal, table.items[i],
                                         "an entry of the certificate table", NULL, err)) {
            return false;
        }
    }
    cc_snp_leaf leaf;
    cc_bytes raw = {evidence.data, CC_SNP_REPORT_SIZE};
    if (!cc_snp_verify_platform(appraisal, &report, raw, &leaf, err)) {
        return false;
    }
    cc_appraisal_claim(appraisal, cc_snp_report_claims(&report, leaf.product));
    if (leaf.vlek) {
        cc_appraisal_claim(appraisal, json_pack("{ss}", "csp_id", leaf.cloud));
    }
    if (!cc_snp_apply_policy(appraisal, &report, leaf.product)) {
        return false;
    }
    *out = report;
    return true;
}

static bool show(const cc_evidence *evidence, const char **kind, json_t **claims, cc_error *err) {
    CC_AUTO(cc_buffer) bytes = {0};
    *kind = "snp";
    return unwrap(evidence, &bytes, err) && cc_snp_show(cc_buffer_bytes(&bytes), claims, err);
}

static bool verify(cc_appraisal *appraisal, const cc_evidence *evidence, cc_error *err) {
    CC_AUTO(cc_buffer) bytes = {0};
    cc_snp_report report;
    /* JSON may hold certificates under any key, unless it has them as a table. */
    bool scan = evidence->json != NULL && json_object_get(evidence->json, "auxblob") == NULL;
    return cc_appraise_kind(appraisal, "snp") && unwrap(evidence, &bytes, err) &&
           (!scan ||
            cc_appraisal_scan_collateral(appraisal, evidence->bytes, "the evidence", err)) &&
           cc_snp_appraise(appraisal, cc_buffer_bytes(&bytes), &report, err) &&
           cc_appraise_padded_field(appraisal, CC_FIELD_REPORT_DATA,
                                    CC_BYTES_OF(report.report_data));
}

const cc_format cc_snp_format = {.detect = detect, .show = show, .verify = verify};
