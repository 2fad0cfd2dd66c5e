/* Verifying the evidence of Azure's confidential VMs, on SEV-SNP and on TDX. */
#ifndef CC_ATTESTATION_AZURE_H
#define CC_ATTESTATION_AZURE_H

#include "attestation/core/format.h"

extern const cc_format cc_azure_format;

#endif
