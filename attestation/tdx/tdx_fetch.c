#include "attestation/tdx/tdx_fetch.h"

#include "common/clock.h"

typedef struct {
    cc_pool *items;
    cc_deadline until;
    time_t judged_at;
} memory;

static void memory_free(void *value) {
    memory *reply = value;
    cc_pool_free(reply->items);
    free(reply);
}
CC_DEFINE_DROP(memory, memory_free)

/* A reply that passed at one time may fail at another, and is then to be asked for again. */
static bool still_serves(const memory *reply, time_t at) {
    return cc_deadline_left_ms(reply->until) > 0 && at >= reply->judged_at &&
           at - reply->judged_at <= CC_TDX_RECALL_S;
}

/* The bytes are in the appraisal's pool already, so this parses nothing. */
static bool share_items(cc_appraisal *appraisal, const cc_buffer *bytes, cc_pool *out,
                        cc_error *err) {
    const cc_pool *items = NULL;
    return bytes->len == 0 ||
           (cc_appraisal_add_collateral(appraisal, cc_buffer_bytes(bytes), "reply", &items, err) &&
            cc_pool_merge(out, items, err));
}

static bool remember(cc_appraisal *appraisal, const cc_fingerprint *name, const cc_fetched *fetched,
                     cc_error *err) {
    if (fetched->warning.len > 0) { /* Each verdict is to have the warning. */
        return true;
    }
    CC_AUTO(memory) *reply = calloc(1, sizeof *reply);
    if (reply == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    reply->judged_at = appraisal->at;
    reply->until = cc_deadline_in(CC_TDX_RECALL_S * 1000);
    if (!cc_pool_new(&reply->items, err) ||
        !share_items(appraisal, &fetched->body, reply->items, err) ||
        !share_items(appraisal, &fetched->issuer_chain, reply->items, err)) {
        return false;
    }
    size_t size = cc_pool_weight(reply->items);
    CC_AUTO(cc_cache_entry) *entry = NULL;
    return cc_cache_put(appraisal->cache, name, CC_MOVE(reply), memory_free, size, &entry, err);
}

static bool request(cc_fetch *fetch, const cc_tdx_platform *platform, cc_tdx_item item,
                    cc_error *err) {
    cc_services *services = fetch->appraisal->services;
    cc_reply_check check = cc_fetch_check(fetch);
    switch (item) {
    case CC_TDX_ROOT_CRL:
        return cc_pcs_root_crl(services, check, &fetch->item, err);
    case CC_TDX_PCK_CRL:
        return cc_pcs_pck_crl(services, platform->ca_type, check, &fetch->item, err);
    case CC_TDX_TCB_INFO:
        return cc_pcs_tcb_info(services, platform->pck.fmspc, check, &fetch->item, err);
    default:
        return cc_pcs_qe_identity(services, check, &fetch->item, err);
    }
}

bool cc_tdx_fetch(cc_fetch *fetch, const cc_tdx_platform *platform, cc_tdx_item item,
                  cc_error *err) {
    cc_appraisal *appraisal = fetch->appraisal;
    cc_bytes inputs[] = {CC_BYTES_OF(item), CC_BYTES_OF(platform->ca->fingerprint),
                         CC_BYTES_OF(platform->pck.fmspc)};
    cc_fingerprint name;
    if (!cc_fingerprint_make("PCS reply", inputs, CC_COUNT(inputs), &name, err)) {
        return false;
    }
    CC_AUTO(cc_cache_entry) *entry = cc_cache_get(appraisal->cache, &name);
    const memory *reply = entry == NULL ? NULL : cc_cache_entry_value(entry);
    if (reply != NULL && still_serves(reply, appraisal->at)) {
        return cc_pool_merge(appraisal->pool, reply->items, err) &&
               cc_appraisal_mark_fetched(appraisal, reply->items, err);
    }
    bool got = request(fetch, platform, item, err);
    if (!got && cc_fetch_missed_offline(fetch, err)) {
        return true;
    }
    return cc_fetch_finish(fetch, got, err) && remember(appraisal, &name, &fetch->item, err);
}
