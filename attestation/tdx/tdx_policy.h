/* Applies the policy to a genuine quote. Each function records its findings; false is a reject. */
#ifndef CC_ATTESTATION_TDX_POLICY_H
#define CC_ATTESTATION_TDX_POLICY_H

#include "attestation/core/appraisal.h"
#include "attestation/tdx/tdx_tcb.h"

/* Debug, migration, service TDs and the other TD attributes. */
CC_MUST_USE bool cc_tdx_appraise_attributes(cc_appraisal *appraisal, const cc_tdx_body *body);

/* The status, the least SVNs, and the floors on the evaluation number. */
CC_MUST_USE bool cc_tdx_appraise_tcb(cc_appraisal *appraisal, const cc_tdx_body *body,
                                     const cc_tdx_rating *rating, unsigned evaluation_number,
                                     cc_error *err);

/* The PPID, MRTD, the RTMRs and MRCONFIGID. */
CC_MUST_USE bool cc_tdx_appraise_fields(cc_appraisal *appraisal, const cc_tdx_body *body,
                                        const cc_tdx_pck *pck);

#endif
