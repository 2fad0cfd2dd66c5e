#include "host/broker/telemetry/metrics.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define LABEL_SIZE 96

static const double bounds_s[] = {0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60};

typedef struct {
    const cc_metric *metric;
    const char *type;
    char label[LABEL_SIZE]; /* name="value", or "". */
    uint64_t value;         /* Of a histogram: its count. */
    double sum_s;
    uint64_t at_most[CC_COUNT(bounds_s)];
} series;

struct cc_metrics {
    pthread_mutex_t lock;
    size_t count;
    series all[CC_METRICS_SERIES_MAX]; /* Those of one metric are neighbours. */
};

bool cc_metrics_new(cc_metrics **out, cc_error *err) {
    *out = calloc(1, sizeof **out);
    return (*out != NULL && pthread_mutex_init(&(*out)->lock, NULL) == 0) || CC_FAIL_MEMORY(err);
}

void cc_metrics_free(cc_metrics *metrics) {
    free(metrics);
}

/* Makes it if need be. NULL if there is no room, or the label would need escaping. */
static series *find(cc_metrics *metrics, const cc_metric *metric, const char *type,
                    const char *label) {
    series wanted = {.metric = metric, .type = type};
    if (label != NULL &&
        (strpbrk(label, "\"\\\n") != NULL ||
         snprintf(wanted.label, LABEL_SIZE, "%s=\"%s\"", metric->label, label) >= LABEL_SIZE)) {
        return NULL;
    }
    size_t place = metrics->count;
    for (size_t i = 0; i < metrics->count; i++) {
        if (metrics->all[i].metric == metric) {
            if (strcmp(metrics->all[i].label, wanted.label) == 0) {
                return &metrics->all[i];
            }
            place = i + 1;
        }
    }
    if (metrics->count == CC_METRICS_SERIES_MAX) {
        return NULL;
    }
    series *slot = &metrics->all[place];
    memmove(slot + 1, slot, (metrics->count++ - place) * sizeof *slot);
    *slot = wanted;
    return slot;
}

void cc_metrics_count(cc_metrics *metrics, const cc_metric *metric, const char *label,
                      uint64_t amount) {
    (void)pthread_mutex_lock(&metrics->lock);
    series *found = find(metrics, metric, "counter", label);
    if (found != NULL) {
        found->value += amount;
    }
    (void)pthread_mutex_unlock(&metrics->lock);
}

void cc_metrics_set(cc_metrics *metrics, const cc_metric *metric, const char *label,
                    uint64_t value) {
    (void)pthread_mutex_lock(&metrics->lock);
    series *found = find(metrics, metric, "gauge", label);
    if (found != NULL) {
        found->value = value;
    }
    (void)pthread_mutex_unlock(&metrics->lock);
}

void cc_metrics_time(cc_metrics *metrics, const cc_metric *metric, const char *label,
                     int64_t elapsed_ns) {
    double elapsed_s = (double)elapsed_ns / 1e9;
    (void)pthread_mutex_lock(&metrics->lock);
    series *found = find(metrics, metric, "histogram", label);
    if (found != NULL) {
        found->value++;
        found->sum_s += elapsed_s;
        for (size_t i = 0; i < CC_COUNT(bounds_s); i++) {
            found->at_most[i] += elapsed_s <= bounds_s[i];
        }
    }
    (void)pthread_mutex_unlock(&metrics->lock);
}

static bool format_series(const series *one, cc_buffer *out, cc_error *err) {
    const char *name = one->metric->name;
    const char *comma = one->label[0] == '\0' ? "" : ",";
    char labels[LABEL_SIZE + 2] = "";
    if (one->label[0] != '\0') {
        (void)snprintf(labels, sizeof labels, "{%s}", one->label);
    }
    if (strcmp(one->type, "histogram") != 0) {
        return cc_buffer_printf(out, err, "%s%s %" PRIu64 "\n", name, labels, one->value);
    }
    for (size_t i = 0; i < CC_COUNT(bounds_s); i++) {
        if (!cc_buffer_printf(out, err, "%s_bucket{%s%sle=\"%g\"} %" PRIu64 "\n", name, one->label,
                              comma, bounds_s[i], one->at_most[i])) {
            return false;
        }
    }
    return cc_buffer_printf(out, err, "%s_bucket{%s%sle=\"+Inf\"} %" PRIu64 "\n", name, one->label,
                            comma, one->value) &&
           cc_buffer_printf(out, err, "%s_sum%s %f\n%s_count%s %" PRIu64 "\n", name, labels,
                            one->sum_s, name, labels, one->value);
}

bool cc_metrics_format(cc_metrics *metrics, cc_buffer *out, cc_error *err) {
    bool formatted = true;
    (void)pthread_mutex_lock(&metrics->lock);
    for (size_t i = 0; formatted && i < metrics->count; i++) {
        const series *one = &metrics->all[i];
        const cc_metric *metric = one->metric;
        formatted = ((i > 0 && metrics->all[i - 1].metric == metric) ||
                     cc_buffer_printf(out, err, "# HELP %s %s\n# TYPE %s %s\n", metric->name,
                                      metric->help, metric->name, one->type)) &&
                    format_series(one, out, err);
    }
    (void)pthread_mutex_unlock(&metrics->lock);
    return formatted;
}
