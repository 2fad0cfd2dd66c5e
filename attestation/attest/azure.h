/* Evidence from the vTPM of an Azure confidential VM. docs/cc-attest.md gives the JSON. */
#ifndef CC_ATTESTATION_ATTEST_AZURE_H
#define CC_ATTESTATION_ATTEST_AZURE_H

#include "attestation/attest/report.h"

/* With no TPM, or one that is not Azure's, fails with CC_ERR_NOT_FOUND and contacts no service. */
CC_MUST_USE bool cc_attest_azure(const cc_attest_options *options, cc_attest_result *out,
                                 cc_error *err);

#endif
