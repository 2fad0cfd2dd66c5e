/* A bounded queue of finished spans, and the thread that posts them to a collector as OTLP/HTTP
 * with JSON. Any thread may add to it. */
#ifndef CC_BROKER_TELEMETRY_EXPORTER_H
#define CC_BROKER_TELEMETRY_EXPORTER_H

#include "common/json.h"
#include "host/broker/telemetry/metrics.h"

typedef struct cc_exporter cc_exporter;

/* The strings last as long as the exporter. */
typedef struct {
    const char *endpoint;
    const char *ca_file;     /* May be NULL. */
    const char *header_file; /* May be NULL. */
    const char *service_name;
    size_t queue_max; /* In bytes. */
} cc_exporter_settings;

CC_MUST_USE bool cc_exporter_start(const cc_exporter_settings *settings, cc_metrics *metrics,
                                   cc_exporter **out, cc_error *err);

/* Sends what is left, unless the collector is failing. */
void cc_exporter_free(cc_exporter *exporter);
CC_DEFINE_DROP(cc_exporter, cc_exporter_free)

/* Copies one of OTLP's `Span`s, or drops it if the queue is full. */
void cc_exporter_add(cc_exporter *exporter, const json_t *span);

/* OTLP's `KeyValue`. It takes `value`, whose `type` is such as "stringValue". */
json_t *cc_otlp_attribute(const char *key, const char *type, json_t *value);

#endif
