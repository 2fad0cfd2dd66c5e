/* The line of signatures from Intel's root to a quote: root, PCK CA, PCK certificate, the quoting
 * enclave's report, its attestation key. All of it is in the quote, so it needs no collateral. */
#ifndef CC_ATTESTATION_TDX_PLATFORM_H
#define CC_ATTESTATION_TDX_PLATFORM_H

#include "attestation/core/chain.h"
#include "attestation/services/services.h"
#include "attestation/tdx/tdx_pck.h"
#include "attestation/tdx/tdx_quote.h"

extern const cc_pin cc_tdx_pins[];

/* Verified, but not yet checked for revocation. The pointers live as long as the appraisal. */
typedef struct {
    const cc_pool *certificates;
    const cc_cert *leaf, *ca, *root;
    cc_pcs_ca ca_type;
    cc_tdx_pck pck;
} cc_tdx_platform;

/* Records the checks of the chain and the signature. Fails as cc_format.verify does. */
CC_MUST_USE bool cc_tdx_platform_verify(cc_appraisal *appraisal, const cc_tdx_quote *quote,
                                        cc_tdx_platform *out, cc_error *err);

/* What the quote's first certificate says, unverified. */
CC_MUST_USE bool cc_tdx_platform_peek(const cc_tdx_quote *quote, cc_tdx_pck *out, cc_error *err);

#endif
