/* The parts of an Azure confidential VM's evidence, from a folder, from the JSON of cc-attest or
 * of Trustee's attesters, or from an HCL report alone. docs/cloud-evidence.md has the layouts. */
#ifndef CC_ATTESTATION_AZURE_EVIDENCE_H
#define CC_ATTESTATION_AZURE_EVIDENCE_H

#include "attestation/azure/hcl_report.h"
#include "attestation/azure/tpm_quote.h"
#include "attestation/core/evidence.h"
#include "attestation/core/pcr.h"

/* `CC_AUTO(cc_azure_evidence) parts = {0};` Nothing in it is trusted. Absent parts are empty. */
typedef struct {
    cc_buffer hcl_bytes;
    cc_hcl_report hcl; /* Borrows from hcl_bytes. */
    cc_buffer vcek;
    cc_buffer td_quote;

    bool has_quote;
    cc_buffer quote_message;
    cc_buffer quote_signature;
    cc_tpm_quote quote;
    cc_buffer pcr_values[CC_PCR_COUNT]; /* All that were given, quoted or not. */
    cc_bytes pcrs[CC_PCR_COUNT];        /* Those that the quote selects. */

    bool has_stated_nonce;
    cc_buffer stated_nonce; /* What a folder says that the quote's nonce is. */
} cc_azure_evidence;

void cc_azure_evidence_drop(cc_azure_evidence *parts);

bool cc_azure_evidence_detect(const cc_evidence *evidence);

/* The caller drops `out`, whether this succeeds or not. */
CC_MUST_USE bool cc_azure_evidence_read(const cc_evidence *evidence, cc_azure_evidence *out,
                                        cc_error *err);

#endif
