/* Trust runs from the hardware's report data to the runtime data, from the attestation key in
 * that to the vTPM's quote, and from the quote's digest to the PCR values. */
#include "attestation/azure/azure.h"

#include <string.h>

#include "attestation/azure/azure_evidence.h"
#include "attestation/core/challenge.h"
#include "attestation/core/signature.h"
#include "attestation/snp/snp.h"
#include "attestation/tdx/tdx.h"
#include "common/text.h"

#define CHECK_RUNTIME_DATA "runtime-data"
#define CHECK_QUOTE "vtpm-quote"
#define CHECK_PCR_DIGEST "pcr-digest"

static const char *kind_of(const cc_azure_evidence *parts) {
    return parts->hcl.type == CC_HCL_SNP ? "azure-snp" : "azure-tdx";
}

static cc_bytes nonce_of(const cc_azure_evidence *parts) {
    return (cc_bytes){parts->quote.nonce, parts->quote.nonce_len};
}

static json_t *claims_of(const cc_azure_evidence *parts, const cc_hcl_runtime *runtime) {
    cc_bytes user_data = cc_buffer_bytes(&runtime->user_data);
    /* clang-format off */
    return json_pack("{s:o, s:o, s:O?, s:o}",
        "nonce", parts->has_quote ? cc_json_hex(nonce_of(parts)) : json_null(),
        "user_data", user_data.len > 0 ? cc_json_hex(user_data) : json_null(),
        "vm_configuration", runtime->configuration,
        "pcrs", cc_digests_json(parts->pcrs, CC_PCR_COUNT));
    /* clang-format on */
}

/* The paravisor's digest has one name on both kinds of hardware. */
static json_t *measurement_claim(const cc_tdx_quote *quote) {
    return json_pack("{s:o}", "measurement", cc_json_hex(CC_BYTES_OF(quote->body.mr_td)));
}

static bool verify_snp(cc_appraisal *appraisal, const cc_azure_evidence *parts,
                       uint8_t report_data[CC_HCL_REPORT_DATA_SIZE], cc_error *err) {
    cc_bytes vcek = cc_buffer_bytes(&parts->vcek);
    cc_snp_report report;
    if ((vcek.len > 0 && !cc_appraisal_add_collateral(appraisal, vcek, "vcek", NULL, err)) ||
        !cc_snp_appraise(appraisal, parts->hcl.hardware_report, &report, err)) {
        return false;
    }
    memcpy(report_data, report.report_data, CC_HCL_REPORT_DATA_SIZE);
    return true;
}

/* The TDREPORT inside the HCL report is never read: only its own machine can check it. */
static bool verify_tdx(cc_appraisal *appraisal, const cc_azure_evidence *parts,
                       uint8_t report_data[CC_HCL_REPORT_DATA_SIZE], cc_error *err) {
    if (parts->td_quote.len == 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "on TDX the HCL report needs a TD quote (td-quote.bin, or td_quote), but "
                       "there is none; collect the evidence with `cc-attest report`");
    }
    cc_tdx_quote quote;
    if (!cc_tdx_appraise(appraisal, cc_buffer_bytes(&parts->td_quote), &quote, err)) {
        return false;
    }
    cc_appraisal_claim(appraisal, measurement_claim(&quote));
    memcpy(report_data, quote.body.report_data, CC_HCL_REPORT_DATA_SIZE);
    return true;
}

static bool verify_runtime_data(cc_appraisal *appraisal, const cc_hcl_report *hcl,
                                cc_bytes report_data, cc_error *err) {
    uint8_t expected[CC_HCL_REPORT_DATA_SIZE];
    if (!cc_hcl_report_data(hcl, expected, err)) {
        return false;
    }
    if (!cc_bytes_equal(CC_BYTES_OF(expected), report_data)) {
        char expected_hex[CC_HEX_SIZE(sizeof expected)];
        char found_hex[CC_HEX_SIZE(sizeof expected)];
        return CC_REJECT(appraisal, CC_REASON_BINDING, CHECK_RUNTIME_DATA,
                         "the runtime data calls for report data %s, but the hardware signed %s; "
                         "collect all parts again, together",
                         cc_hex_encode(CC_BYTES_OF(expected), expected_hex),
                         cc_hex_encode(report_data, found_hex));
    }
    cc_appraisal_pass(appraisal, CHECK_RUNTIME_DATA, "the hardware vouches for the vTPM's key");
    return true;
}

static bool verify_pcr_digest(cc_appraisal *appraisal, const cc_azure_evidence *parts,
                              cc_error *err) {
    CC_AUTO(cc_buffer) joined = {0};
    for (size_t i = 0; i < CC_PCR_COUNT; i++) {
        if (!cc_buffer_append(&joined, parts->pcrs[i], err)) {
            return false;
        }
    }
    uint8_t digest[CC_TPM_DIGEST_SIZE];
    if (!cc_digest(EVP_sha256(), cc_buffer_bytes(&joined), digest, err)) {
        return false;
    }
    if (!cc_bytes_equal(CC_BYTES_OF(digest), CC_BYTES_OF(parts->quote.pcr_digest))) {
        char quoted[CC_HEX_SIZE(sizeof digest)];
        char given[CC_HEX_SIZE(sizeof digest)];
        return CC_REJECT(appraisal, CC_REASON_BINDING, CHECK_PCR_DIGEST,
                         "the vTPM quoted PCRs with digest %s, but the values given have %s; "
                         "collect the quote and the values again, together",
                         cc_hex_encode(CC_BYTES_OF(parts->quote.pcr_digest), quoted),
                         cc_hex_encode(CC_BYTES_OF(digest), given));
    }
    cc_appraisal_pass(appraisal, CHECK_PCR_DIGEST, "%zu PCR values are those that were quoted",
                      joined.len / CC_TPM_DIGEST_SIZE);
    return true;
}

static bool verify_quote(cc_appraisal *appraisal, const cc_azure_evidence *parts, EVP_PKEY *key,
                         cc_error *err) {
    if (!parts->has_quote) {
        cc_appraisal_skip(appraisal, CHECK_QUOTE, "this is an HCL report alone");
        cc_appraisal_warn(appraisal, "without a vTPM quote, nothing is known of the guest's image");
        return true;
    }
    if (!cc_signature_valid(appraisal, CC_RSA_PKCS1_SHA256, key,
                            cc_buffer_bytes(&parts->quote_message),
                            cc_buffer_bytes(&parts->quote_signature))) {
        return CC_REJECT(appraisal, CC_REASON_SIGNATURE, CHECK_QUOTE,
                         "the vTPM quote is not signed by the key in the HCL report, so it was "
                         "changed or is another VM's; collect all parts again, together");
    }
    if (parts->has_stated_nonce &&
        !cc_bytes_equal(cc_buffer_bytes(&parts->stated_nonce), nonce_of(parts))) {
        char quoted[CC_HEX_SIZE(CC_TPM_NONCE_MAX)];
        return CC_REJECT(appraisal, CC_REASON_BINDING, CHECK_QUOTE,
                         "the vTPM quote has the nonce \"%s\", not that of nonce.hex; ask for a "
                         "new quote",
                         cc_hex_encode(nonce_of(parts), quoted));
    }
    cc_appraisal_pass(appraisal, CHECK_QUOTE, "signed by that key");
    return verify_pcr_digest(appraisal, parts, err);
}

/* The challenge belongs in the quote. One in the HCL report makes only that report fresh: the
 * vTPM's key can outlive a boot, so a quote from an earlier boot could be shown beside it. */
static bool appraise_challenge(cc_appraisal *appraisal, const cc_azure_evidence *parts,
                               const cc_hcl_runtime *runtime, cc_bytes report_data) {
    const cc_policy *policy = appraisal->policy;
    cc_bytes in_quote = CC_BYTES_OF(parts->quote.nonce);
    const cc_bytes in_report[] = {cc_buffer_bytes(&runtime->user_data), report_data};
    if (!cc_policy_expects_pcrs(policy) && !cc_challenge_is_in(policy, in_quote)) {
        for (size_t i = 0; i < CC_COUNT(in_report); i++) {
            if (cc_challenge_is_in(policy, in_report[i])) {
                cc_appraisal_warn(appraisal, "the report data is in the HCL report but not in a "
                                             "vTPM quote, so PCRs may be from an earlier boot");
                return cc_appraise_padded_field(appraisal, CC_FIELD_REPORT_DATA, in_report[i]);
            }
        }
    }
    return cc_appraise_padded_field(appraisal, CC_FIELD_REPORT_DATA, in_quote);
}

static bool verify(cc_appraisal *appraisal, const cc_evidence *evidence, cc_error *err) {
    CC_AUTO(cc_azure_evidence) parts = {0};
    CC_AUTO(cc_hcl_runtime) runtime = {0};
    uint8_t report_data[CC_HCL_REPORT_DATA_SIZE];
    if (!cc_azure_evidence_read(evidence, &parts, err) ||
        !cc_appraise_kind(appraisal, kind_of(&parts)) ||
        !(parts.hcl.type == CC_HCL_SNP ? verify_snp(appraisal, &parts, report_data, err)
                                       : verify_tdx(appraisal, &parts, report_data, err)) ||
        !verify_runtime_data(appraisal, &parts.hcl, CC_BYTES_OF(report_data), err) ||
        !cc_hcl_runtime_parse(parts.hcl.runtime_data, &runtime, err) ||
        !verify_quote(appraisal, &parts, runtime.attestation_key, err)) {
        return false;
    }
    cc_appraisal_claim(appraisal, claims_of(&parts, &runtime));
    if (parts.has_quote && !cc_policy_expects(appraisal->policy, CC_FIELD_MEASUREMENT)) {
        cc_appraisal_warn(appraisal, "the PCRs prove nothing until the measurement is pinned to a "
                                     "known paravisor: any genuine guest can pose as a vTPM");
    }
    return cc_appraise_pcrs(appraisal, parts.pcrs) &&
           appraise_challenge(appraisal, &parts, &runtime, CC_BYTES_OF(report_data));
}

static bool show_hardware(const cc_azure_evidence *parts, json_t **claims, cc_error *err) {
    if (parts->hcl.type == CC_HCL_SNP) {
        return cc_snp_show(parts->hcl.hardware_report, claims, err);
    }
    if (parts->td_quote.len == 0) {
        return cc_json_pack(claims, err, "{}");
    }
    cc_bytes bytes = cc_buffer_bytes(&parts->td_quote);
    cc_tdx_quote quote;
    return cc_tdx_quote_parse(bytes, &quote, err) && cc_tdx_show(bytes, claims, err) &&
           (json_object_update_new(*claims, measurement_claim(&quote)) == 0 || CC_FAIL_MEMORY(err));
}

static bool show(const cc_evidence *evidence, const char **kind, json_t **claims, cc_error *err) {
    CC_AUTO(cc_azure_evidence) parts = {0};
    CC_AUTO(cc_hcl_runtime) runtime = {0};
    CC_AUTO(json_t) *all = NULL;
    if (!cc_azure_evidence_read(evidence, &parts, err) ||
        !cc_hcl_runtime_parse(parts.hcl.runtime_data, &runtime, err) ||
        !show_hardware(&parts, &all, err)) {
        return false;
    }
    if (json_object_update_new(all, claims_of(&parts, &runtime)) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    *kind = kind_of(&parts);
    *claims = CC_MOVE(all);
    return true;
}

const cc_format cc_azure_format = {
    .detect = cc_azure_evidence_detect, .show = show, .verify = verify};
