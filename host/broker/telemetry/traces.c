#include "host/broker/telemetry/traces.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>

#include "common/openssl.h"
#include "common/text.h"
#include "host/broker/telemetry/exporter.h"

#define WHAT "the configuration's \"traces\""
#define QUEUE_KIB 4096
#define QUEUE_MAX_KIB 16384
#define ATTRIBUTES_MAX 64
#define STATUS_ERROR 2
#define NS_PER_S 1000000000
#define NS_PER_MS 1000000

struct cc_traces {
    pthread_key_t open;    /* Each thread's innermost span. */
    cc_exporter *exporter; /* NULL without a collector. */
    double sample_ratio;
};

bool cc_traces_new(json_t *settings, cc_metrics *metrics, cc_traces **out, cc_error *err) {
    cc_exporter_settings chosen = {.service_name = "cc-broker"};
    double ratio = 1;
    int queue_kib = QUEUE_KIB;
    if (!cc_json_unpack(settings, WHAT, err, "{s?s, s?s, s?s, s?s, s?F, s?i !}", "endpoint",
                        &chosen.endpoint, "ca_file", &chosen.ca_file, "header_file",
                        &chosen.header_file, "service_name", &chosen.service_name, "sample_ratio",
                        &ratio, "queue_kib", &queue_kib)) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s", err->message);
    }
    if (ratio < 0 || ratio > 1 || queue_kib < 1 || queue_kib > QUEUE_MAX_KIB) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       WHAT ": sample_ratio is from 0 to 1, and queue_kib from 1 to %d",
                       QUEUE_MAX_KIB);
    }
    chosen.queue_max = (size_t)queue_kib << 10;
    CC_AUTO(cc_exporter) *exporter = NULL;
    if (chosen.endpoint != NULL && !cc_exporter_start(&chosen, metrics, &exporter, err)) {
        return false;
    }
    CC_AUTO_FREE cc_traces *traces = calloc(1, sizeof *traces);
    if (traces == NULL || pthread_key_create(&traces->open, NULL) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    traces->exporter = CC_MOVE(exporter);
    traces->sample_ratio = ratio;
    *out = CC_MOVE(traces);
    return true;
}

void cc_traces_free(cc_traces *traces) {
    if (traces != NULL) {
        cc_exporter_free(traces->exporter);
        (void)pthread_key_delete(traces->open);
        free(traces);
    }
}

/* By the trace's id, so that every broker decides alike. */
static bool samples(const cc_traces *traces, const cc_trace_context *context) {
    uint32_t draw = 0;
    memcpy(&draw, &context->trace_id[sizeof context->trace_id - sizeof draw], sizeof draw);
    return draw < traces->sample_ratio * ((double)UINT32_MAX + 1);
}

/* It follows from the sandbox's id, so that nothing need be stored or passed between brokers. */
static cc_trace_context life_of(const cc_traces *traces, const cc_subject *subject) {
    cc_trace_context life = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    cc_error ignored;
    if (traces->exporter != NULL && subject != NULL && subject->sandbox != NULL &&
        cc_digest(EVP_sha256(), cc_bytes_of_text(subject->sandbox), digest, &ignored)) {
        memcpy(life.trace_id, digest, sizeof life.trace_id);
        memcpy(life.span_id, &digest[sizeof life.trace_id], sizeof life.span_id);
        life.sampled = samples(traces, &life);
    }
    return life;
}

/* OTLP's JSON has ids in hex, and 64-bit numbers as strings. */
static json_t *json_of_context(const cc_trace_context *context) {
    return json_pack("{s:o, s:o}", "traceId", cc_json_hex(CC_BYTES_OF(context->trace_id)), "spanId",
                     cc_json_hex(CC_BYTES_OF(context->span_id)));
}

static json_t *json_of_number(int64_t number) {
    return json_sprintf("%" PRId64, number);
}

static int64_t unix_ns(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void set_name(cc_span *span, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));

static void set_name(cc_span *span, const char *format, va_list args) {
    char name[CC_SPAN_TEXT_MAX + 1];
    if (span->record != NULL) {
        (void)vsnprintf(name, sizeof name, format, args);
        cc_text_clean(name);
        (void)json_object_set_new(span->record, "name", json_string(name));
    }
}

/* Until the span ends, its attributes are an object, so that each key occurs once. */
static void start_record(cc_span *span, cc_span_kind kind, int64_t began_ns) {
    span->record = json_of_context(&span->context);
    if (json_object_update_new(span->record,
                               json_pack("{s:i, s:o, s:{}, s:[]}", "kind", (int)kind,
                                         "startTimeUnixNano", json_of_number(began_ns),
                                         "attributes", "links")) != 0) {
        json_decref(CC_MOVE(span->record));
    }
}

static void relate(cc_span *span, const cc_trace_context *other, bool is_parent) {
    if (span->record == NULL || !cc_trace_context_is_valid(other)) {
        return;
    }
    if (is_parent) {
        (void)json_object_set_new(span->record, "parentSpanId",
                                  cc_json_hex(CC_BYTES_OF(other->span_id)));
    } else {
        (void)json_array_append_new(json_object_get(span->record, "links"), json_of_context(other));
    }
}

/* Without a collector it stands in for its parent, whom the next hop then names as its own. */
static void choose_context(cc_span *span, const cc_trace_context *parent) {
    cc_trace_context *own = &span->context;
    cc_error ignored;
    *own = *parent;
    if (span->traces->exporter == NULL) {
        return;
    }
    bool root = !cc_trace_context_is_valid(parent);
    if ((root && !cc_random(own->trace_id, sizeof own->trace_id, &ignored)) ||
        !cc_random(own->span_id, sizeof own->span_id, &ignored)) {
        *own = (cc_trace_context){0};
    } else if (root) {
        own->sampled = samples(span->traces, own);
    }
}

void cc_span_begin(cc_span *span, cc_traces *traces, cc_span_kind kind, const char *traceparent,
                   const cc_subject *subject, const char *name_format, ...) {
    if (traces == NULL) {
        return;
    }
    *span = (cc_span){.traces = traces, .outer = pthread_getspecific(traces->open)};
    (void)pthread_setspecific(traces->open, span);
    const cc_span *outer = span->outer != NULL ? span->outer : span; /* Which has no context yet. */
    const cc_trace_context kin[] = {cc_traceparent_parse(traceparent), outer->context,
                                    life_of(traces, subject)};
    size_t parent = 0;
    while (parent + 1 < CC_COUNT(kin) && !cc_trace_context_is_valid(&kin[parent])) {
        parent++;
    }
    choose_context(span, &kin[parent]);
    if (traces->exporter == NULL || !span->context.sampled) {
        return;
    }
    start_record(span, kind, unix_ns());
    for (size_t i = 0; i < CC_COUNT(kin); i++) {
        relate(span, &kin[i], i == parent);
    }
    cc_span_subject(span, subject);
    va_list args;
    va_start(args, name_format);
    set_name(span, name_format, args);
    va_end(args);
}

static void export_record(cc_span *span) {
    json_t *list = json_array();
    const char *key = NULL;
    json_t *attribute = NULL;
    json_object_foreach (json_object_get(span->record, "attributes"), key, attribute) {
        (void)json_array_append(list, attribute);
    }
    if (json_object_update_new(span->record,
                               json_pack("{s:o, s:o}", "attributes", list, "endTimeUnixNano",
                                         json_of_number(unix_ns()))) == 0) {
        cc_exporter_add(span->traces->exporter, span->record);
    }
    json_decref(CC_MOVE(span->record));
}

void cc_span_drop(cc_span *span) {
    if (span->traces == NULL) {
        return;
    }
    if (span->record != NULL) {
        export_record(span);
    }
    (void)pthread_setspecific(span->traces->open, span->outer);
    *span = (cc_span){0};
}

void cc_span_discard(cc_span *span) {
    json_decref(CC_MOVE(span->record));
    cc_span_drop(span);
}

void cc_span_rename(cc_span *span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    set_name(span, format, args);
    va_end(args);
}

static void set_attribute(cc_span *span, const char *key, const char *type, json_t *value) {
    json_t *attributes = json_object_get(span->record, "attributes");
    CC_AUTO(json_t) *attribute = cc_otlp_attribute(key, type, value);
    if (json_object_size(attributes) < ATTRIBUTES_MAX) {
        (void)json_object_set(attributes, key, attribute);
    }
}

void cc_span_text(cc_span *span, const char *key, const char *value) {
    char text[CC_SPAN_TEXT_MAX + 1];
    if (span->record != NULL && value != NULL) {
        CC_TEXT_COPY(text, value);
        cc_text_clean(text);
        set_attribute(span, key, "stringValue", json_string(text));
    }
}

void cc_span_number(cc_span *span, const char *key, int64_t value) {
    if (span->record != NULL) {
        set_attribute(span, key, "intValue", json_of_number(value));
    }
}

void cc_span_subject(cc_span *span, const cc_subject *subject) {
    if (span->record == NULL || subject == NULL) {
        return;
    }
    cc_span_text(span, "cc.tenant", subject->tenant);
    cc_span_text(span, "user.name", subject->user);
    cc_span_text(span, "gen_ai.conversation.id", subject->thread);
    cc_span_text(span, "cc.sandbox.id", subject->sandbox);
    cc_span_text(span, "cc.sandbox.image", subject->image);
    cc_span_text(span, "cc.sandbox.tee", subject->tee);
    cc_span_text(span, "cc.sandbox.measurement", subject->measurement);
    if (subject->tee != NULL) {
        set_attribute(span, "cc.sandbox.simulated", "boolValue", json_boolean(subject->simulated));
    }
}

void cc_span_fail(cc_span *span, const char *type) {
    if (span->record != NULL) {
        cc_span_text(span, "error.type", type);
        (void)json_object_set_new(span->record, "status", json_pack("{s:i}", "code", STATUS_ERROR));
    }
}

void cc_span_fail_with(cc_span *span, const cc_error *cause) {
    static const char *const types[] = {
        [CC_ERR_INTERNAL] = "internal",   [CC_ERR_USAGE] = "usage",
        [CC_ERR_MALFORMED] = "malformed", [CC_ERR_UNTRUSTED] = "denied",
        [CC_ERR_SYSTEM] = "system",       [CC_ERR_UNAVAILABLE] = "unavailable",
        [CC_ERR_TIMEOUT] = "timeout",     [CC_ERR_NOT_FOUND] = "not_found",
        [CC_ERR_CONFLICT] = "conflict",   [CC_ERR_LIMIT] = "limit",
    };
    if (cause != NULL) {
        cc_span_fail(span, types[cause->code]);
    }
}

/* The conventions hide any other method, and do not count a 4xx against a server. */
void cc_span_http(cc_span *span, const char *method, const char *route, unsigned status) {
    static const char *const methods[] = {"CONNECT", "DELETE", "GET", "HEAD", "OPTIONS",
                                          "PATCH",   "POST",   "PUT", "TRACE"};
    if (span->record == NULL) {
        return;
    }
    bool known = false;
    for (size_t i = 0; i < CC_COUNT(methods); i++) {
        known |= strcmp(method, methods[i]) == 0;
    }
    cc_span_rename(span, "%s%s%s", known ? method : "HTTP", route == NULL ? "" : " ",
                   route == NULL ? "" : route);
    cc_span_text(span, "http.request.method", known ? method : "_OTHER");
    cc_span_text(span, "http.route", route);
    if (status != 0) {
        cc_span_number(span, "http.response.status_code", status);
    }
    if (status >= (cc_json_integer(span->record, "kind") == CC_SPAN_SERVER ? 500 : 400)) {
        char text[sizeof "4294967295"];
        (void)snprintf(text, sizeof text, "%u", status);
        cc_span_fail(span, text);
    }
}

const char *cc_span_traceparent(const cc_span *span, char out[CC_TRACEPARENT_SIZE]) {
    return cc_trace_context_is_valid(&span->context) ? cc_traceparent_format(&span->context, out)
                                                     : NULL;
}

void cc_traces_record_life(cc_traces *traces, const cc_subject *subject, int64_t began_unix_ms) {
    if (traces == NULL) {
        return;
    }
    cc_span span = {.traces = traces, .context = life_of(traces, subject)};
    if (span.context.sampled) {
        start_record(&span, CC_SPAN_INTERNAL, began_unix_ms * NS_PER_MS);
        cc_span_rename(&span, "sandbox");
        cc_span_subject(&span, subject);
        export_record(&span);
    }
}
