/* Requests to Intel's service for one platform's collateral, and a short memory of the replies, so
 * that a busy verifier does not read the disk cache for every quote. */
#ifndef CC_ATTESTATION_TDX_FETCH_H
#define CC_ATTESTATION_TDX_FETCH_H

#include "attestation/core/fetch.h"
#include "attestation/tdx/tdx_platform.h"

/* How long a reply is remembered, and so the most by which this delays a refresh. */
#define CC_TDX_RECALL_S 2

typedef enum {
    CC_TDX_ROOT_CRL,
    CC_TDX_PCK_CRL,
    CC_TDX_TCB_INFO,
    CC_TDX_QE_IDENTITY,
} cc_tdx_item;

/* Adds the item to the appraisal's pool, from memory or by a request. A remembered reply is not
 * judged again here; like all in the pool, it is not trusted. Fails as cc_fetch_finish() does. */
CC_MUST_USE bool cc_tdx_fetch(cc_fetch *fetch, const cc_tdx_platform *platform, cc_tdx_item item,
                              cc_error *err);

#endif
