#include "attestation/core/fetch.h"

#include "attestation/core/verdict.h"

void cc_fetch_drop(cc_fetch *fetch) {
    cc_fetched_drop(&fetch->item);
    cc_verdict_free(CC_MOVE(fetch->refusal));
}

/* Adds bytes of a reply to the appraisal's pool, and to `items` unless that is NULL. */
static bool add(cc_appraisal *appraisal, cc_bytes bytes, cc_pool *items, cc_error *err) {
    const cc_pool *added = NULL;
    return cc_appraisal_add_collateral(appraisal, bytes, "the reply", &added, err) &&
           cc_appraisal_mark_fetched(appraisal, added, err) &&
           (items == NULL || cc_pool_merge(items, added, err));
}

static bool add_reply(cc_appraisal *appraisal, const cc_reply *reply, cc_pool *items,
                      cc_error *err) {
    return add(appraisal, reply->body, items, err) &&
           (reply->issuer_chain.len == 0 || add(appraisal, reply->issuer_chain, items, err));
}

static bool run_judge(void *context, const cc_reply *reply, cc_reply_dates *dates, cc_error *err) {
    cc_fetch *fetch = context;
    cc_verdict_free(CC_MOVE(fetch->refusal));
    CC_AUTO(cc_appraisal) trial = {0};
    CC_AUTO(cc_pool) *items = NULL;
    if (!cc_appraisal_fork(fetch->appraisal, &trial, err) || !cc_pool_new(&items, err) ||
        !add_reply(&trial, reply, items, err)) {
        return false;
    }
    if (fetch->judge(&trial, items, fetch->context, dates, err)) {
        return true;
    }
    if (trial.verdict->incomplete) {
        return CC_FAIL_MEMORY(err);
    }
    if (trial.verdict->failed == NULL) {
        return false;
    }
    fetch->refusal = CC_MOVE(trial.verdict);
    return CC_FAIL(
        err, fetch->refusal->reason == CC_REASON_MALFORMED ? CC_ERR_MALFORMED : CC_ERR_UNTRUSTED,
        "%s", fetch->refusal->failed->detail);
}

cc_reply_check cc_fetch_check(cc_fetch *fetch) {
    return (cc_reply_check){run_judge, fetch};
}

bool cc_fetch_missed_offline(const cc_fetch *fetch, const cc_error *err) {
    return fetch->appraisal->cache_only && err->code == CC_ERR_NOT_FOUND;
}

bool cc_fetch_finish(cc_fetch *fetch, bool succeeded, cc_error *err) {
    cc_appraisal *appraisal = fetch->appraisal;
    const cc_verdict *refusal = fetch->refusal;
    if (!succeeded && err->code == CC_ERR_UNTRUSTED) {
        appraisal->verdict->simulated |= refusal != NULL && refusal->simulated;
        return CC_REJECT(appraisal, refusal != NULL ? refusal->reason : CC_REASON_CHAIN,
                         refusal != NULL ? refusal->failed->name : CC_CHECK_COLLATERAL, "%s",
                         err->message);
    }
    if (!succeeded) {
        return false;
    }
    if (fetch->item.warning.len > 0) {
        cc_appraisal_warn(appraisal, "%s", cc_buffer_text(&fetch->item.warning));
    }
    cc_reply reply = {cc_buffer_bytes(&fetch->item.body),
                      cc_buffer_bytes(&fetch->item.issuer_chain)};
    return add_reply(appraisal, &reply, NULL, err);
}
