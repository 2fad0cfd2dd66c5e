/* Counters, gauges and histograms for GET /metrics. Any thread may use them. */
#ifndef CC_BROKER_TELEMETRY_METRICS_H
#define CC_BROKER_TELEMETRY_METRICS_H

#include "common/buffer.h"

#define CC_METRICS_SERIES_MAX 1024 /* Later series are dropped. */

typedef struct cc_metrics cc_metrics;

/* A static constant of the file that counts it, such as
 * {"cc_launches_total", "Guests launched.", "outcome"}. `label` may be NULL. */
typedef struct {
    const char *name;
    const char *help;
    const char *label;
} cc_metric;

CC_MUST_USE bool cc_metrics_new(cc_metrics **out, cc_error *err);
void cc_metrics_free(cc_metrics *metrics);

/* A metric is used with only one of these. `label` is its label's value, or NULL: one of a few
 * words of ours, never a user's text. */
void cc_metrics_count(cc_metrics *metrics, const cc_metric *metric, const char *label,
                      uint64_t amount);
void cc_metrics_set(cc_metrics *metrics, const cc_metric *metric, const char *label,
                    uint64_t value);
void cc_metrics_time(cc_metrics *metrics, const cc_metric *metric, const char *label,
                     int64_t elapsed_ns);

/* Appends them all in Prometheus's text format. */
CC_MUST_USE bool cc_metrics_format(cc_metrics *metrics, cc_buffer *out, cc_error *err);

#endif
