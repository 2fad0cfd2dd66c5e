/* The forms in which TDX evidence comes, and the tie between a quote and its event log. */
#include <string.h>

#include "attestation/core/encoding.h"
#include "attestation/tdx/tdx.h"
#include "attestation/tdx/tdx_event_log.h"
#include "common/text.h"

#define KIND "tdx"
#define LOG_KIND "tdx-ccel"
#define CHECK_EVENT_LOG "event-log"

/* As Confidential Containers' attester writes them. */
#define QUOTE_KEY "quote"
#define LOG_KEY "cc_eventlog"
#define TSM_QUOTE_KEY "outblob"   /* In copies of configfs-tsm. */
#define OTHER_LOG_KEY "event_log" /* dstack's, in a form of its own. */

/* `storage` keeps a quote that came in JSON. */
static bool find_quote(const cc_evidence *evidence, cc_buffer *storage, cc_bytes *out,
                       cc_error *err) {
    if (evidence->json == NULL) {
        *out = evidence->bytes;
        return true;
    }
    const json_t *quote = json_object_get(evidence->json, QUOTE_KEY);
    quote = quote != NULL ? quote : json_object_get(evidence->json, TSM_QUOTE_KEY);
    if (!cc_decode_json_bytes(quote, "the quote", storage, err)) {
        return false;
    }
    *out = cc_buffer_bytes(storage);
    return true;
}

/* A log that the caller gave comes before one in the JSON. */
static bool find_log(const cc_evidence *evidence, cc_buffer *out, bool *present, cc_error *err) {
    cc_bytes part;
    if (cc_evidence_part(evidence, CC_PART_EVENT_LOG, &part)) {
        *present = true;
        return cc_decode_input(part, out, err);
    }
    const json_t *value = json_object_get(evidence->json, LOG_KEY);
    if (value != NULL && !json_is_null(value) && !cc_decode_json_bytes(value, LOG_KEY, out, err)) {
        return false;
    }
    *present = out->len > 0;
    return true;
}

static bool describe_log(cc_bytes log, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *listing = json_array();
    if (listing == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    cc_tdx_replay replay;
    return cc_tdx_event_log_replay(log, listing, &replay, err) &&
           cc_json_pack(out, err, "{s:o, s:o, s:o, s:o, s:I, s:I, s:O}", "rtmr0",
                        cc_json_hex(CC_BYTES_OF(replay.rtmr[0])), "rtmr1",
                        cc_json_hex(CC_BYTES_OF(replay.rtmr[1])), "rtmr2",
                        cc_json_hex(CC_BYTES_OF(replay.rtmr[2])), "rtmr3",
                        cc_json_hex(CC_BYTES_OF(replay.rtmr[3])), "events",
                        (json_int_t)replay.events, "log_bytes", (json_int_t)replay.log_bytes,
                        "event_list", listing);
}

static bool appraise_log(cc_appraisal *appraisal, cc_bytes log, const cc_tdx_body *body,
                         cc_error *err) {
    cc_tdx_replay replay;
    if (!cc_tdx_event_log_replay(log, NULL, &replay, err)) {
        return false;
    }
    CC_AUTO(cc_buffer) differences = {0};
    for (size_t i = 0; i < CC_TDX_RTMR_COUNT; i++) {
        cc_bytes quoted = CC_BYTES_OF(body->rtmr[i]);
        cc_bytes replayed = CC_BYTES_OF(replay.rtmr[i]);
        char hex[2][CC_HEX_SIZE(CC_TDX_DIGEST_SIZE)];
        if (!cc_bytes_equal(quoted, replayed) &&
            !cc_buffer_printf(&differences, err, "RTMR%zu is %s, replayed %s; ", i,
                              cc_hex_encode(quoted, hex[0]), cc_hex_encode(replayed, hex[1]))) {
            return false;
        }
    }
    if (differences.len > 0) {
        return CC_REJECT(appraisal, CC_REASON_BINDING, CHECK_EVENT_LOG,
                         "the event log does not match the quote: %sit is from another boot, or "
                         "lacks later events",
                         cc_buffer_text(&differences));
    }
    cc_appraisal_pass(appraisal, CHECK_EVENT_LOG,
                      "the digests of its %zu events replay to all four RTMRs", replay.events);
    return true;
}

static bool detect_quote(const cc_evidence *evidence) {
    CC_AUTO(cc_buffer) storage = {0};
    cc_bytes quote;
    cc_error ignored;
    return find_quote(evidence, &storage, &quote, &ignored) && cc_tdx_quote_detect(quote);
}

static bool show_quote(const cc_evidence *evidence, const char **kind, json_t **out,
                       cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    CC_AUTO(cc_buffer) log = {0};
    CC_AUTO(json_t) *claims = NULL;
    cc_bytes quote;
    bool has_log = false;
    json_t *replay = NULL;
    if (!find_quote(evidence, &storage, &quote, err) || !cc_tdx_show(quote, &claims, err) ||
        !find_log(evidence, &log, &has_log, err) ||
        (has_log && !describe_log(cc_buffer_bytes(&log), &replay, err))) {
        return false;
    }
    if (has_log && json_object_set_new(claims, "event_log", replay) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    *kind = KIND;
    *out = CC_MOVE(claims);
    return true;
}

static bool verify_quote(cc_appraisal *appraisal, const cc_evidence *evidence, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    CC_AUTO(cc_buffer) log = {0};
    cc_bytes bytes;
    bool has_log = false;
    cc_tdx_quote quote;
    if (!cc_appraise_kind(appraisal, KIND) || !find_quote(evidence, &storage, &bytes, err) ||
        !cc_tdx_appraise(appraisal, bytes, &quote, err) ||
        !cc_appraise_padded_field(appraisal, CC_FIELD_REPORT_DATA,
                                  CC_BYTES_OF(quote.body.report_data)) ||
        !find_log(evidence, &log, &has_log, err)) {
        return false;
    }
    if (json_object_get(evidence->json, OTHER_LOG_KEY) != NULL) {
        cc_appraisal_warn(appraisal, "the evidence's \"" OTHER_LOG_KEY "\" was not checked: only a "
                                     "binary log is, in \"" LOG_KEY "\" or from --event-log");
    }
    return !has_log || appraise_log(appraisal, cc_buffer_bytes(&log), &quote.body, err);
}

const cc_format cc_tdx_format = {
    .detect = detect_quote,
    .show = show_quote,
    .verify = verify_quote,
    .replays_event_log = true,
};

static bool detect_log(const cc_evidence *evidence) {
    cc_bytes part;
    return cc_tdx_event_log_detect(evidence->bytes) ||
           (evidence->bytes.len == 0 && evidence->part_count == 1 &&
            cc_evidence_part(evidence, CC_PART_EVENT_LOG, &part));
}

static bool show_log(const cc_evidence *evidence, const char **kind, json_t **claims,
                     cc_error *err) {
    *kind = LOG_KIND;
    if (evidence->bytes.len > 0) {
        return describe_log(evidence->bytes, claims, err);
    }
    CC_AUTO(cc_buffer) log = {0};
    bool present = false;
    return find_log(evidence, &log, &present, err) &&
           describe_log(cc_buffer_bytes(&log), claims, err);
}

static bool verify_log(cc_appraisal *appraisal, const cc_evidence *evidence, cc_error *err) {
    (void)appraisal;
    (void)evidence;
    return CC_FAIL(err, CC_ERR_MALFORMED,
                   "this is an event log, which nobody has signed: verify it with its quote "
                   "(cc-verify QUOTE --event-log LOG), or replay it with cc-verify show");
}

const cc_format cc_tdx_event_log_format = {
    .detect = detect_log,
    .show = show_log,
    .verify = verify_log,
    .replays_event_log = true,
};
