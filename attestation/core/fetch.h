/* How a format gets what appraisal->pool lacks from a vendor's service:
 *
 *     CC_AUTO(cc_fetch) fetch = {.appraisal = appraisal, .judge = judge_crl, .context = ...};
 *     bool got = cc_kds_crl(appraisal->services, ..., cc_fetch_check(&fetch), &fetch.item, err);
 *     return cc_fetch_finish(&fetch, got, err);
 */
#ifndef CC_ATTESTATION_FETCH_H
#define CC_ATTESTATION_FETCH_H

#include "attestation/core/appraisal.h"
#include "attestation/services/services.h"

typedef struct {
    cc_appraisal *appraisal;

    /* Decides whether a reply may be used and cached. `reply` holds the items of its body, then of
     * its issuer chain. `trial` is a scratch copy of the appraisal whose pool has them too: its
     * findings are dropped, but for the reject of the last reply if none passes. */
    bool (*judge)(cc_appraisal *trial, const cc_pool *reply, const void *context,
                  cc_reply_dates *dates, cc_error *err);
    const void *context;

    cc_fetched item;
    cc_verdict *refusal; /* The core's own. */
} cc_fetch;

void cc_fetch_drop(cc_fetch *fetch);

cc_reply_check cc_fetch_check(cc_fetch *fetch);

/* Whether a request failed only because it is offline and the cache lacks the item. What came with
 * the evidence may then serve, as it does with no services at all. */
bool cc_fetch_missed_offline(const cc_fetch *fetch, const cc_error *err);

/* If the request succeeded, adds the item to appraisal->pool and its warning to the verdict.
 * Otherwise fails as cc_format.verify should. */
CC_MUST_USE bool cc_fetch_finish(cc_fetch *fetch, bool succeeded, cc_error *err);

#endif
