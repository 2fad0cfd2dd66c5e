/* Intel's collateral for one platform: found in the pool or else fetched, and verified. */
#ifndef CC_ATTESTATION_TDX_COLLATERAL_H
#define CC_ATTESTATION_TDX_COLLATERAL_H

#include "attestation/tdx/tdx_document.h"
#include "attestation/tdx/tdx_platform.h"

/* A document that Intel signed and that is current. `entry` keeps it alive. */
typedef struct {
    const cc_tdx_document *document;
    const cc_cert *signer;
    cc_cache_entry *entry;
} cc_tdx_endorsement;

/* `CC_AUTO(cc_tdx_collateral) collateral = {0};` */
typedef struct {
    cc_tdx_endorsement tcb_info, qe_identity;
} cc_tdx_collateral;

void cc_tdx_collateral_drop(cc_tdx_collateral *collateral);

/* Checks that no certificate of the platform is revoked, and fills the empty `out`, which the
 * caller drops even after a failure. Records both checks. Fails as cc_format.verify does. */
CC_MUST_USE bool cc_tdx_collateral_verify(cc_appraisal *appraisal, const cc_tdx_platform *platform,
                                          cc_tdx_collateral *out, cc_error *err);

#endif
