/* Verifying Intel TDX evidence. */
#ifndef CC_ATTESTATION_TDX_H
#define CC_ATTESTATION_TDX_H

#include "attestation/core/format.h"
#include "attestation/tdx/tdx_quote.h"

/* A TD quote, bare or in JSON, with or without its event log. */
extern const cc_format cc_tdx_format;

/* An event log alone, which can be shown but not verified. */
extern const cc_format cc_tdx_event_log_format;

/* Verifies a quote, which zeros may follow, and applies the policy to all but its report data.
 * That and the kind are left to the caller, so that a format that wraps a quote can give them its
 * own meaning. Adds the quote's claims. *out borrows from `evidence`. Fails as cc_format.verify
 * does. */
CC_MUST_USE bool cc_tdx_appraise(cc_appraisal *appraisal, cc_bytes evidence, cc_tdx_quote *out,
                                 cc_error *err);

/* The same bytes' claims, unverified. */
CC_MUST_USE bool cc_tdx_show(cc_bytes evidence, json_t **claims, cc_error *err);

#endif
