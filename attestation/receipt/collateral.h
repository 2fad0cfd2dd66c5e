/* Collateral as a receipt holds it: each item once, in base64, named by its SHA-256. */
#ifndef CC_ATTESTATION_RECEIPT_COLLATERAL_H
#define CC_ATTESTATION_RECEIPT_COLLATERAL_H

#include "attestation/core/pool.h"
#include "common/text.h"

typedef struct {
    char hex[CC_HEX_SIZE(32)];
} cc_receipt_digest;

CC_MUST_USE bool cc_receipt_digest_of(cc_bytes bytes, cc_receipt_digest *out, cc_error *err);

/* Adds each item of `pool`, which may be NULL, to the object `items`, as DIGEST: BASE64, and its
 * digest to the array `digests`. */
CC_MUST_USE bool cc_receipt_collateral_export(const cc_pool *pool, json_t *items, json_t *digests,
                                              cc_error *err);

#endif
