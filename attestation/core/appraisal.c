#include "attestation/core/appraisal.h"

#include <stdarg.h>
#include <stdio.h>

#include "attestation/core/verdict.h"
#include "common/clock.h"

/* Declares `text`, and fills it from the variadic arguments. */
#define FORMAT_TEXT(format)                                                                        \
    char text[sizeof((cc_error *)NULL)->message];                                                  \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    (void)vsnprintf(text, sizeof text, format, args);                                              \
    va_end(args)

/* The cache entries whose pools the appraisal has handed out. */
struct cc_held {
    cc_cache_entry *entry;
    struct cc_held *next;
};

bool cc_appraisal_fork(const cc_appraisal *appraisal, cc_appraisal *trial, cc_error *err) {
    *trial = *appraisal;
    trial->pool = NULL;
    trial->verdict = NULL;
    trial->held = NULL;
    trial->fetched = NULL;
    return cc_verdict_new(&trial->verdict, err) && cc_pool_new(&trial->pool, err) &&
           cc_pool_merge(trial->pool, appraisal->pool, err) &&
           (appraisal->fetched == NULL ||
            cc_appraisal_mark_fetched(trial, appraisal->fetched, err));
}

void cc_appraisal_drop(cc_appraisal *appraisal) {
    cc_pool_free(appraisal->pool);
    cc_pool_free(appraisal->fetched);
    cc_verdict_free(appraisal->verdict);
    while (appraisal->held != NULL) {
        struct cc_held *held = appraisal->held;
        appraisal->held = held->next;
        cc_cache_entry_release(held->entry);
        free(held);
    }
}

void cc_appraisal_reject(cc_appraisal *appraisal, cc_reason reason, const char *check,
                         const char *format, ...) {
    FORMAT_TEXT(format);
    cc_verdict_reject(appraisal->verdict, reason, check, text);
}

void cc_appraisal_pass(cc_appraisal *appraisal, const char *check, const char *format, ...) {
    FORMAT_TEXT(format);
    cc_verdict_add_check(appraisal->verdict, check, CC_CHECK_PASSED, text);
}

void cc_appraisal_skip(cc_appraisal *appraisal, const char *check, const char *format, ...) {
    FORMAT_TEXT(format);
    cc_verdict_add_check(appraisal->verdict, check, CC_CHECK_SKIPPED, text);
}

void cc_appraisal_warn(cc_appraisal *appraisal, const char *format, ...) {
    FORMAT_TEXT(format);
    cc_verdict_add_warning(appraisal->verdict, text);
}

bool cc_appraise_old_tcb(cc_appraisal *appraisal, const char *format, ...) {
    FORMAT_TEXT(format);
    const cc_policy *policy = appraisal->policy;
    if (!policy->waiver.present || appraisal->at >= policy->waiver.expires) {
        return CC_REJECT(appraisal, CC_REASON_TCB, CC_CHECK_TCB, "%s", text);
    }
    char expires[CC_TIME_SIZE];
    cc_appraisal_skip(appraisal, CC_CHECK_TCB, "too old, but waived until %s",
                      cc_time_format(policy->waiver.expires, expires));
    cc_appraisal_warn(appraisal, "waived: %s", text);
    return true;
}

void cc_appraisal_claim(cc_appraisal *appraisal, json_t *claims) {
    cc_verdict *verdict = appraisal->verdict;
    if (json_is_object(claims) && json_object_size(verdict->claims) == 0) {
        json_decref(verdict->claims);
        verdict->claims = claims;
        return;
    }
    verdict->incomplete |= json_object_update_new(verdict->claims, claims) != 0;
}

void cc_appraisal_mark_simulated(cc_appraisal *appraisal) {
    appraisal->verdict->simulated = true;
}

static void release_pool(void *pool) {
    cc_pool_free(pool);
}

/* Bytes that hold no collateral give an empty pool. */
static bool parse_cached(const cc_appraisal *appraisal, cc_bytes bytes, cc_cache_entry **out,
                         cc_error *err) {
    cc_fingerprint key;
    if (!cc_fingerprint_make("collateral", &bytes, 1, &key, err)) {
        return false;
    }
    *out = cc_cache_get(appraisal->cache, &key);
    if (*out != NULL) {
        return true;
    }
    CC_AUTO(cc_pool) *pool = NULL;
    if (!cc_pool_new(&pool, err) || (!cc_pool_add_reusing(pool, bytes, appraisal->pool, err) &&
                                     err->code != CC_ERR_NOT_FOUND)) {
        return false;
    }
    size_t weight = cc_pool_weight(pool);
    return cc_cache_put(appraisal->cache, &key, CC_MOVE(pool), release_pool, weight, out, err);
}

static bool add_parsed(cc_appraisal *appraisal, cc_bytes bytes, const char *what,
                       const cc_pool **added, cc_error *err) {
    struct cc_held *held = calloc(1, sizeof *held);
    if (held == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    held->next = appraisal->held;
    appraisal->held = held;
    if (!parse_cached(appraisal, bytes, &held->entry, err)) {
        return CC_FAIL_CONTEXT(err, "%s", what);
    }
    *added = cc_cache_entry_value(held->entry);
    appraisal->added_count += cc_pool_count(*added);
    appraisal->added_weight += cc_pool_weight(*added);
    return cc_pool_check_limits(appraisal->added_count, appraisal->added_weight, err) &&
           cc_pool_merge(appraisal->pool, *added, err);
}

bool cc_appraisal_scan_collateral(cc_appraisal *appraisal, cc_bytes bytes, const char *what,
                                  cc_error *err) {
    const cc_pool *added = NULL;
    return add_parsed(appraisal, bytes, what, &added, err);
}

bool cc_appraisal_add_collateral(cc_appraisal *appraisal, cc_bytes bytes, const char *what,
                                 const cc_pool **added, cc_error *err) {
    const cc_pool *pool = NULL;
    if (!add_parsed(appraisal, bytes, what, &pool, err)) {
        return false;
    }
    if (cc_pool_weight(pool) == 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s holds no certificate, CRL or signed JSON", what);
    }
    if (added != NULL) {
        *added = pool;
    }
    return true;
}

bool cc_appraisal_mark_fetched(cc_appraisal *appraisal, const cc_pool *items, cc_error *err) {
    return (appraisal->fetched != NULL || cc_pool_new(&appraisal->fetched, err)) &&
           cc_pool_merge(appraisal->fetched, items, err);
}

time_t cc_appraisal_start_of(const cc_appraisal *appraisal, const cc_fingerprint *item,
                             time_t from) {
    bool just_ahead = from > appraisal->at && from - CC_FETCH_SKEW_S <= appraisal->at;
    return just_ahead && appraisal->fetched != NULL && cc_pool_has(appraisal->fetched, item)
               ? appraisal->at
               : from;
}
