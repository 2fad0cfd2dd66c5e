/* Checking a receipt, with nothing but its own bytes and what the reader trusts. No I/O. */
#ifndef CC_ATTESTATION_RECEIPT_CHECK_H
#define CC_ATTESTATION_RECEIPT_CHECK_H

#include "attestation/release/identify.h"
#include "common/channel/identity.h"
#include "common/json.h"

typedef struct {
    cc_public_key broker_key;
    const cc_policy *policy; /* For each piece of evidence. The bindings are added to it. */
    const cc_release_set *releases;
    const time_t *at; /* NULL judges each piece as of when the broker did. */
    bool allow_simulated;
} cc_receipt_trust;

/* True only for a receipt that is accepted. *report gets the object of `cc-verify receipt --json`,
 * also for a reject. It is NULL only if no verdict was reached. */
CC_MUST_USE bool cc_receipt_check(cc_bytes file, const cc_receipt_trust *trust, json_t **report,
                                  cc_error *err);

/* The same for the lines that cc_receipt_open() gave. */
CC_MUST_USE bool cc_receipt_check_lines(cc_bytes lines, const cc_receipt_trust *trust,
                                        json_t **report, cc_error *err);

#endif
