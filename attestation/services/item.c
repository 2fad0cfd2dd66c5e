#include "attestation/services/item.h"

#include <sys/param.h>

#include "attestation/services/retry.h"
#include "attestation/services/store.h"

/* While a cached reply still serves, a failing service costs one short try a minute. */
#define REFRESH_TIMEOUT_MS 5000
#define REFRESH_PAUSE_S 60

/* A reply, and what the check made of it. */
typedef struct {
    cc_record record;
    cc_reply_dates dates;
} candidate;

static void candidate_drop(candidate *reply) {
    cc_record_drop(&reply->record);
}

typedef struct {
    const cc_services *services;
    const cc_item *item;
    cc_reply_check check;
    cc_store *store;
    int64_t started_ms;
    cc_deadline deadline;
    cc_error outage; /* Why a refresh failed, if one did. */
} lookup;

static int64_t now_ms(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool passes(const lookup *job, candidate *reply, cc_error *err) {
    cc_reply view = {cc_buffer_bytes(&reply->record.body), cc_buffer_bytes(&reply->record.chain)};
    reply->dates = (cc_reply_dates){0};
    return job->check.run(job->check.context, &view, &reply->dates, err);
}

/* A time in the future means that the clock was set back, and says nothing of the age. */
static bool is_younger_than(const cc_record *record, time_t age_s) {
    int64_t age_ms = now_ms() - record->at_ms;
    return age_ms >= 0 && age_ms < age_s * 1000;
}

static bool load_cached(const lookup *job, candidate *out) {
    cc_error ignored;
    return cc_store_read_reply(job->store, &out->record) &&
           (job->item->max_age_s == 0 || is_younger_than(&out->record, job->item->max_age_s)) &&
           passes(job, out, &ignored);
}

/* Refreshing by half of the time that was left keeps the other half to ride out an outage. */
static time_t fresh_for_s(const lookup *job, const candidate *reply) {
    time_t left_s = reply->dates.expires - reply->record.at_ms / 1000;
    return left_s > 0 ? MIN(job->item->refresh_s, (left_s + 1) / 2) : job->item->refresh_s;
}

static bool is_fresh(const lookup *job, const candidate *reply) {
    return is_younger_than(&reply->record, fresh_for_s(job, reply));
}

/* Asks the service. Whatever happens is in *out. */
static void fetch(const lookup *job, int tries, cc_deadline deadline, cc_record *out) {
    const cc_item *item = job->item;
    cc_http_request request = {
        .url = item->url,
        .proxy = item->direct ? "" : job->services->proxy,
        .ca_file = job->services->ca_file,
        .chain_header = {item->chain_header[0], item->chain_header[1]},
    };
    CC_AUTO(cc_http_response) response = {0};
    cc_record_drop(out);
    out->failed = !cc_retry_send(&request, tries, deadline, &response, &out->error);
    if (out->failed && out->error.code == CC_ERR_NOT_FOUND && item->other_url[0] != '\0') {
        request.url = item->other_url;
        out->failed = !cc_retry_send(&request, tries, deadline, &response, &out->error);
    }
    out->at_ms = now_ms();
    if (out->failed) {
        out->retry_at_ms = out->at_ms + response.retry_after_s * 1000;
    } else {
        out->body = cc_buffer_move(&response.body);
        out->chain = cc_buffer_move(&response.chain);
    }
}

/* Whether the outcome of a fetch is a reply that this caller can use. */
static bool is_usable(const lookup *job, candidate *reply, cc_error *err) {
    cc_record *record = &reply->record;
    if (!record->failed && passes(job, reply, err)) {
        return true;
    }
    if (!record->failed && (err->code == CC_ERR_MALFORMED || err->code == CC_ERR_LIMIT)) {
        /* An error page, say: the service's fault, and no verdict on the evidence. */
        record->failed = true;
        cc_error_set(&record->error, CC_ERR_UNAVAILABLE, "the reply makes no sense: %s",
                     err->message);
    }
    if (record->failed) {
        *err = record->error;
    }
    return false;
}

static int64_t hold_ms(const cc_record *note) {
    int64_t left_ms = note->retry_at_ms - now_ms();
    return left_ms > 0 && left_ms <= CC_RETRY_AFTER_MAX_S * 1000 ? left_ms : 0;
}

static bool is_older(const cc_reply_dates *a, const cc_reply_dates *b) {
    return a->edition != b->edition ? a->edition < b->edition : a->issued < b->issued;
}

/* Under the lock: replaces a cached reply that is due, or leaves it and says why. */
static bool refresh(lookup *job, candidate *cached, cc_error *err) {
    CC_AUTO(candidate) next = {0};
    bool may_fetch =
        !cc_store_read_note(job->store, &next.record) ||
        (!is_younger_than(&next.record, REFRESH_PAUSE_S) && hold_ms(&next.record) == 0);
    if (may_fetch) {
        cc_deadline deadline = cc_deadline_in(MIN(REFRESH_TIMEOUT_MS, job->services->timeout_ms));
        fetch(job, 1, deadline, &next.record);
    }
    bool usable = is_usable(job, &next, err);
    if (usable && !is_older(&next.dates, &cached->dates)) {
        cc_store_write_reply(job->store, &next.record);
        candidate previous = *cached;
        *cached = next;
        next = previous;
        return true;
    }
    if (may_fetch) {
        cc_store_write_note(job->store, &next.record);
    }
    cc_error_set(&job->outage, CC_ERR_UNAVAILABLE, "%s",
                 usable               ? "the service offers an older one"
                 : next.record.failed ? next.record.error.message
                                      : "the service's reply did not verify");
    /* The check's last run is to be on the reply that is returned. */
    return passes(job, cached, err);
}

/* Under the lock, with nothing usable in the cache. */
static bool obtain(lookup *job, candidate *out, cc_error *err) {
    cc_record *record = &out->record;
    bool noted = cc_store_read_note(job->store, record);
    /* Those who waited for a fetch share its outcome, so that a failure too costs one fetch. */
    bool shared = noted && record->at_ms > job->started_ms && record->at_ms <= now_ms();
    int64_t wait_ms = noted ? hold_ms(record) : 0;
    bool may_fetch = !shared && (wait_ms == 0 || wait_ms < cc_deadline_left_ms(job->deadline));
    if (may_fetch) {
        cc_retry_pause(wait_ms);
        fetch(job, CC_RETRY_TRIES, job->deadline, record);
    }
    if (is_usable(job, out, err)) {
        cc_store_write_reply(job->store, record);
        return true;
    }
    if (may_fetch) {
        cc_store_write_note(job->store, record);
    }
    return false;
}

static bool find(lookup *job, candidate *out, cc_error *err) {
    bool cached = load_cached(job, out);
    if (job->services->offline) {
        return cached || CC_FAIL(err, CC_ERR_NOT_FOUND,
                                 "it is not in the cache, and the network is not to be used; give "
                                 "a bundle from `cc-verify fetch` as collateral");
    }
    if (cached && is_fresh(job, out)) {
        return true;
    }
    /* Nobody waits for another's refresh. */
    if (!cc_store_lock(job->store, cached ? cc_deadline_in(0) : job->deadline)) {
        return cached || CC_FAIL(err, CC_ERR_UNAVAILABLE, "timed out waiting for another fetch");
    }
    /* The lock's last holder may have done the work. */
    if (!load_cached(job, out)) {
        return obtain(job, out, err);
    }
    return is_fresh(job, out) || refresh(job, out, err);
}

static bool save_file(const char *folder, const char *name, const char *suffix,
                      const cc_buffer *contents, cc_error *err) {
    cc_path path;
    return contents->len == 0 || (cc_path_format(&path, err, "%s/%s%s", folder, name, suffix) &&
                                  cc_file_replace(path.text, cc_buffer_bytes(contents), 0644, err));
}

static bool save_in_bundle(const char *folder, const char *name, const cc_record *reply,
                           cc_error *err) {
    /* No code that could be taken for a verdict on the evidence. */
    return (cc_folder_make(folder, 0755, err) && save_file(folder, name, "", &reply->body, err) &&
            save_file(folder, name, ".chain.pem", &reply->chain, err)) ||
           CC_FAIL(err, CC_ERR_SYSTEM, "%s", err->message);
}

static bool write_warning(const lookup *job, const cc_record *reply, cc_buffer *out,
                          cc_error *err) {
    if (job->outage.message[0] != '\0') {
        char date[CC_TIME_SIZE];
        return cc_buffer_printf(out, err, "using %s as cached at %s, since a refresh failed: %s",
                                job->item->what, cc_time_format(reply->at_ms / 1000, date),
                                job->outage.message);
    }
    const char *trouble = job->store->trouble.message;
    return trouble[0] == '\0' ||
           cc_buffer_printf(out, err, "collateral is not being cached: %s", trouble);
}

bool cc_item_get(const cc_services *services, const cc_item *item, cc_reply_check check,
                 cc_fetched *out, cc_error *err) {
    CC_AUTO(cc_store) store = CC_STORE_CLOSED;
    lookup job = {.services = services,
                  .item = item,
                  .check = check,
                  .store = &store,
                  .started_ms = now_ms(),
                  .deadline = cc_deadline_in(services->timeout_ms)};
    cc_store_open(&store, services->cache_dir, item->url);

    CC_AUTO(candidate) reply = {0};
    if (!find(&job, &reply, err)) {
        return CC_FAIL_CONTEXT(err, "cannot get %s from %s", item->what, item->url);
    }
    CC_AUTO(cc_buffer) warning = {0};
    if (!write_warning(&job, &reply.record, &warning, err) ||
        (services->bundle_dir != NULL &&
         !save_in_bundle(services->bundle_dir, item->file, &reply.record, err))) {
        return false;
    }
    *out = (cc_fetched){
        .body = cc_buffer_move(&reply.record.body),
        .issuer_chain = cc_buffer_move(&reply.record.chain),
        .warning = cc_buffer_move(&warning),
    };
    return true;
}
