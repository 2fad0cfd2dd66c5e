#include "attestation/attest/azure.h"

#include "attestation/attest/imds.h"
#include "attestation/attest/vtpm.h"
#include "attestation/azure/hcl_report.h"
#include "attestation/core/pool.h"
#include "attestation/services/retry.h"
#include "common/base64.h"
#include "common/file.h"

/* Microsoft, "Confidential VM guest attestation design". */
#define HCL_REPORT_INDEX 0x01400001
#define USER_DATA_INDEX 0x01400002
#define ATTESTATION_KEY 0x81000003

/* sizeof(TPMT_HA) on a TPM whose longest digest is SHA-384. More is refused with TPM_RC_SIZE. */
#define NONCE_MAX 50

/* The paravisor takes a few seconds to make a new report. */
#define RENEWAL_TRIES 30
#define RENEWAL_PAUSE_MS 500

#define READ_TRIES 3
#define FORMAT_VERSION 1

typedef struct {
    cc_buffer hcl_bytes;
    cc_hcl_report hcl; /* Borrows from hcl_bytes. */
    cc_vtpm_quote quote;
} tpm_evidence;

static void tpm_evidence_drop(tpm_evidence *evidence) {
    cc_buffer_drop(&evidence->hcl_bytes);
    cc_vtpm_quote_drop(&evidence->quote);
}

static bool open_tpm(const cc_attest_options *options, cc_vtpm **out, cc_error *err) {
    if (options->tcti != NULL) {
        return cc_vtpm_open(options->tcti, out, err);
    }
    cc_path path;
    if (!cc_path_format(&path, err, "%s/dev/tpmrm0", options->root)) {
        return false;
    }
    /* tpm2-tss does not say why a device cannot be opened. */
    if (access(path.text, R_OK | W_OK) != 0) {
        return CC_FAIL_ERRNO(err, "cannot use %s", path.text);
    }
    return cc_path_format(&path, err, "device:%s", path.text) && cc_vtpm_open(path.text, out, err);
}

/* The index is read in pieces, and the paravisor may replace the report between two of them. */
static bool check_not_torn(const cc_hcl_report *report, cc_error *err) {
    uint8_t expected[CC_HCL_REPORT_DATA_SIZE];
    size_t offset =
        report->type == CC_HCL_SNP ? CC_COLLECT_SNP_DATA_AT : CC_COLLECT_TDREPORT_DATA_AT;
    cc_bytes found;
    return cc_hcl_report_data(report, expected, err) &&
           cc_read_at(report->hardware_report, "report data", offset, sizeof expected, &found,
                      err) &&
           (cc_bytes_equal(found, CC_BYTES_OF(expected)) ||
            CC_FAIL(err, CC_ERR_MALFORMED, "its hardware report is not for its runtime data"));
}

static bool read_hcl_report(cc_vtpm *tpm, tpm_evidence *out, cc_error *err) {
    for (int tries = 1;; tries++) {
        cc_buffer_drop(&out->hcl_bytes);
        if (cc_vtpm_read(tpm, HCL_REPORT_INDEX, &out->hcl_bytes, err) &&
            cc_hcl_report_parse(cc_buffer_bytes(&out->hcl_bytes), &out->hcl, err) &&
            check_not_torn(&out->hcl, err)) {
            return true;
        }
        if (err->code != CC_ERR_MALFORMED || tries == READ_TRIES) {
            return CC_FAIL_CONTEXT(err, "cannot read the paravisor's report");
        }
    }
}

static bool check_user_data(const cc_hcl_report *report, cc_bytes expected, cc_error *err) {
    CC_AUTO(cc_hcl_runtime) runtime = {0};
    return cc_hcl_runtime_parse(report->runtime_data, &runtime, err) &&
           (cc_bytes_equal(cc_buffer_bytes(&runtime.user_data), expected) ||
            CC_FAIL(err, CC_ERR_UNAVAILABLE,
                    "the paravisor made no report with this report data; %d bytes or fewer need "
                    "no new report",
                    NONCE_MAX));
}

static bool renew_hcl_report(cc_vtpm *tpm, cc_bytes user_data, tpm_evidence *out, cc_error *err) {
    if (!cc_vtpm_write(tpm, USER_DATA_INDEX, user_data, err)) {
        return false;
    }
    for (int tries = 0; tries < RENEWAL_TRIES; tries++) {
        cc_retry_pause(RENEWAL_PAUSE_MS);
        if (read_hcl_report(tpm, out, err) && check_user_data(&out->hcl, user_data, err)) {
            return true;
        }
    }
    return false;
}

static bool read_tpm(const cc_attest_options *options, tpm_evidence *out, cc_error *err) {
    CC_AUTO(cc_vtpm) *tpm = NULL;
    if (!open_tpm(options, &tpm, err) || !read_hcl_report(tpm, out, err)) {
        return false;
    }
    /* The quote holds as much of the data as fits. If that is not all, the HCL report must. */
    cc_bytes nonce = {options->data, options->data_len < NONCE_MAX ? options->data_len : NONCE_MAX};
    cc_bytes rest = {options->data + NONCE_MAX, sizeof options->data - NONCE_MAX};
    return (cc_bytes_all_zero(rest) ||
            renew_hcl_report(tpm, CC_BYTES_OF(options->data), out, err)) &&
           cc_vtpm_get_quote(tpm, ATTESTATION_KEY, nonce, &out->quote, err);
}

static bool set_text(json_t *object, const char *key, const cc_buffer *text, cc_error *err) {
    return json_object_set_new(object, key, json_string(cc_buffer_text(text))) == 0 ||
           CC_FAIL_MEMORY(err);
}

static bool set_base64(json_t *object, const char *key, const cc_buffer *bytes, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    return cc_base64url_encode(cc_buffer_bytes(bytes), &text, err) &&
           set_text(object, key, &text, err);
}

static bool describe(const tpm_evidence *evidence, json_t **out, cc_error *err) {
    const cc_vtpm_quote *quote = &evidence->quote;
    CC_AUTO(json_t) *pcrs = json_array();
    for (size_t i = 0; i < CC_VTPM_PCR_COUNT; i++) {
        if (json_array_append_new(pcrs, cc_json_hex(CC_BYTES_OF(quote->pcrs[i]))) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return cc_json_pack(out, err, "{s:i, s:{s:o, s:o, s:O}}", "version", FORMAT_VERSION,
                        "tpm_quote", "signature", cc_json_hex(cc_buffer_bytes(&quote->signature)),
                        "message", cc_json_hex(cc_buffer_bytes(&quote->message)), "pcrs", pcrs) &&
           set_base64(*out, "hcl_report", &evidence->hcl_bytes, err);
}

/* A verifier can do without the VCEK, but would refuse evidence with a garbled one. */
static bool add_vcek(const cc_base_url *imds, json_t *json, cc_error *warning, cc_error *err) {
    CC_AUTO(cc_buffer) pem = {0};
    CC_AUTO(cc_pool) *parsed = NULL;
    if (!cc_pool_new(&parsed, err)) {
        return false;
    }
    if (cc_imds_vcek(imds, &pem, err) && cc_pool_add(parsed, cc_buffer_bytes(&pem), err)) {
        return set_text(json, "vcek", &pem, err);
    }
    cc_error_set(warning, err->code, "the VCEK is left out, for the verifier to get from AMD: %s",
                 err->message);
    return true;
}

static bool add_td_quote(const cc_base_url *imds, const cc_hcl_report *hcl, json_t *json,
                         cc_error *err) {
    cc_bytes tdreport;
    uint8_t report_data[CC_HCL_REPORT_DATA_SIZE];
    CC_AUTO(cc_buffer) quote = {0};
    return cc_read_at(hcl->hardware_report, "TDREPORT", 0, CC_COLLECT_TDREPORT_SIZE, &tdreport,
                      err) &&
           cc_hcl_report_data(hcl, report_data, err) &&
           cc_imds_td_quote(imds, tdreport, report_data, &quote, err) &&
           set_base64(json, "td_quote", &quote, err);
}

bool cc_attest_azure(const cc_attest_options *options, cc_attest_result *out, cc_error *err) {
    CC_AUTO(tpm_evidence) evidence = {0};
    CC_AUTO(json_t) *json = NULL;
    if (!read_tpm(options, &evidence, err) || !describe(&evidence, &json, err)) {
        return false;
    }
    bool snp = evidence.hcl.type == CC_HCL_SNP;
    out->tee = snp ? CC_COLLECT_SNP : CC_COLLECT_TDX;
    out->interface = CC_ATTEST_AZURE_VTPM;
    return (snp ? add_vcek(&options->imds, json, &out->warning, err)
                : add_td_quote(&options->imds, &evidence.hcl, json, err)) &&
           cc_json_dump(json, JSON_COMPACT, &out->evidence, err) &&
           cc_buffer_append(&out->evidence, cc_bytes_of_text("\n"), err);
}
