/* Verifying AMD SEV-SNP evidence. */
#ifndef CC_ATTESTATION_SNP_H
#define CC_ATTESTATION_SNP_H

#include "attestation/core/format.h"
#include "attestation/snp/report.h"

extern const cc_format cc_snp_format;

/* Verifies a report, which its certificate table may follow, and applies the policy to all but
 * its report data. That and the kind are left to the caller, so that a format that wraps a report
 * can give them its own meaning. Adds the report's claims. Fails as cc_format.verify does. */
CC_MUST_USE bool cc_snp_appraise(cc_appraisal *appraisal, cc_bytes evidence, cc_snp_report *out,
                                 cc_error *err);

/* The same bytes' claims, unverified. */
CC_MUST_USE bool cc_snp_show(cc_bytes evidence, json_t **claims, cc_error *err);

#endif
