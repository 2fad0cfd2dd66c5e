#include "attestation/core/format.h"

#include "attestation/azure/azure.h"
#include "attestation/nitro/nitro.h"
#include "attestation/nvidia/nvidia.h"
#include "attestation/snp/snp.h"
#include "attestation/tdx/tdx.h"
#include "common/text.h"

/* One line a format. One that wraps another's evidence comes before it. */
static const cc_format *const formats[] = {
    &cc_azure_format, &cc_nitro_format,         &cc_nvidia_gpu_format, &cc_nvidia_nras_format,
    &cc_tdx_format,   &cc_tdx_event_log_format, &cc_snp_format,
};

bool cc_format_detect(const cc_evidence *evidence, const cc_format **out, cc_error *err) {
    for (size_t i = 0; i < CC_COUNT(formats); i++) {
        if (formats[i]->detect(evidence)) {
            *out = formats[i];
            return true;
        }
    }
    const char *expected = "expected an SEV-SNP report, a TDX quote, Azure's vTPM evidence, a "
                           "Nitro document, or an NVIDIA report or token";
    cc_bytes start;
    if (evidence->json != NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the evidence is JSON of no known shape; %s",
                       expected);
    }
    if (evidence->bytes.len == 0 && evidence->part_count > 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the folder has no evidence.bin, token.json or hcl-report.bin; name the "
                       "evidence's file, and give the folder with --collateral");
    }
    if (!cc_read_at(evidence->bytes, "evidence", 0, 8, &start, err)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the evidence is %s; %s",
                       evidence->bytes.len == 0 ? "empty" : "too short", expected);
    }
    char hex[CC_HEX_SIZE(8)];
    return CC_FAIL(err, CC_ERR_MALFORMED,
                   "the evidence (%zu bytes, beginning %s) is of no known kind; %s",
                   evidence->bytes.len, cc_hex_encode(start, hex), expected);
}
