#include "host/broker/telemetry/exporter.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "attestation/services/http.h"
#include "common/file.h"
#include "common/text_trim.h"
#include "host/broker/telemetry/log.h"

#define INTERVAL_MS 500
#define SEND_MS 5000
#define BACKOFF_MAX_MS 30000
#define ATTEMPTS 5
#define HEADER_MAX 8192

static const cc_metric spans = {"cc_spans_total", "Spans, by what became of them.", "outcome"};

typedef struct {
    cc_buffer text; /* With commas between them. */
    size_t count;
} batch;

struct cc_exporter {
    cc_exporter_settings settings;
    cc_metrics *metrics;
    cc_base_url base;
    cc_buffer url;
    cc_buffer header;
    cc_buffer resource;
    int stop; /* An eventfd. */
    bool started;
    bool failing; /* The thread's. */
    pthread_t thread;

    pthread_mutex_t lock; /* For the queue. It is never held while sending. */
    batch queue;
};

static void batch_drop(batch *self) {
    cc_buffer_drop(&self->text);
}

json_t *cc_otlp_attribute(const char *key, const char *type, json_t *value) {
    return json_pack("{s:s, s:{s:o}}", "key", key, "value", type, value);
}

void cc_exporter_add(cc_exporter *exporter, const json_t *span) {
    CC_AUTO(cc_buffer) text = {0};
    cc_error ignored;
    bool kept = cc_json_dump(span, JSON_COMPACT, &text, &ignored);
    batch *queue = &exporter->queue;
    (void)pthread_mutex_lock(&exporter->lock);
    kept = kept && queue->text.len + text.len < exporter->settings.queue_max &&
           cc_buffer_printf(&queue->text, &ignored, "%s%s", queue->count > 0 ? "," : "",
                            cc_buffer_text(&text));
    queue->count += kept;
    (void)pthread_mutex_unlock(&exporter->lock);
    if (!kept) {
        cc_metrics_count(exporter->metrics, &spans, "dropped", 1);
    }
}

static batch take_queue(cc_exporter *exporter) {
    (void)pthread_mutex_lock(&exporter->lock);
    batch taken = exporter->queue;
    exporter->queue = (batch){0};
    (void)pthread_mutex_unlock(&exporter->lock);
    return taken;
}

/* Returns false, at once, when the exporter is stopping. */
static bool rest(const cc_exporter *exporter, int64_t time_ms) {
    return poll(&(struct pollfd){exporter->stop, POLLIN, 0}, 1, (int)time_ms) <= 0;
}

static bool post(const cc_exporter *exporter, const batch *due, cc_http_response *response,
                 cc_error *err) {
    CC_AUTO(cc_buffer) body = {0};
    if (!cc_buffer_printf(&body, err,
                          "{\"resourceSpans\":[{\"resource\":%s,\"scopeSpans\":[{\"scope\":"
                          "{\"name\":\"cc-broker\",\"version\":\"" CC_VERSION "\"},"
                          "\"spans\":[%s]}]}]}",
                          cc_buffer_text(&exporter->resource), cc_buffer_text(&due->text))) {
        return false;
    }
    cc_http_request request = {.url = cc_buffer_text(&exporter->url),
                               .proxy = exporter->base.loopback ? "" : NULL,
                               .ca_file = exporter->settings.ca_file,
                               .header = (const char *)exporter->header.data,
                               .json = cc_buffer_bytes(&body)};
    return cc_http_send(&request, SEND_MS, response, err) &&
           (response->status / 100 == 2 ||
            CC_FAIL(err, CC_ERR_UNAVAILABLE, "it answered with status %ld", response->status));
}

/* OTLP names the statuses that may be tried again. */
static bool may_retry(const cc_http_response *response) {
    long status = response->status;
    return response->transient || status == 429 || (status >= 502 && status <= 504);
}

static bool deliver(cc_exporter *exporter, const batch *due) {
    for (int attempt = 1;; attempt++) {
        CC_AUTO(cc_http_response) response = {0};
        cc_error err;
        bool sent = post(exporter, due, &response, &err);
        if (!sent && !exporter->failing) {
            cc_broker_log("spans do not reach %s: %s", exporter->base.text, err.message);
        }
        exporter->failing = !sent;
        int64_t asked_ms = MIN(response.retry_after_s, BACKOFF_MAX_MS / 1000) * 1000;
        if (sent || attempt == ATTEMPTS || !may_retry(&response) ||
            !rest(exporter, MAX(asked_ms, (int64_t)INTERVAL_MS << attempt))) {
            return sent;
        }
    }
}

static void *run(void *argument) {
    cc_exporter *exporter = argument;
    for (bool more = true; more;) {
        more = rest(exporter, INTERVAL_MS);
        CC_AUTO(batch) due = take_queue(exporter);
        if (due.count > 0 && (more || !exporter->failing)) {
            cc_metrics_count(exporter->metrics, &spans, deliver(exporter, &due) ? "sent" : "failed",
                             due.count);
        }
    }
    return NULL;
}

static bool read_header(const char *path, cc_buffer *out, cc_error *err) {
    if (!cc_file_read(path, HEADER_MAX, out, err)) {
        return CC_FAIL_CONTEXT(err, "traces.header_file");
    }
    cc_text_trim(out);
    return (cc_text_is_printable(cc_buffer_bytes(out)) &&
            strchr(cc_buffer_text(out), ':') != NULL) ||
           CC_FAIL(err, CC_ERR_USAGE, "%s must hold one line, such as \"Authorization: ...\"",
                   path);
}

static json_t *text_attribute(const char *key, const char *value) {
    return cc_otlp_attribute(key, "stringValue", json_string(value));
}

static bool describe_resource(const char *service_name, cc_buffer *out, cc_error *err) {
    CC_AUTO(json_t) *resource = NULL;
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    cc_text_clean(host);
    return cc_json_pack(&resource, err, "{s:[o, o, o]}", "attributes",
                        text_attribute("service.name", service_name),
                        text_attribute("service.version", CC_VERSION),
                        text_attribute("host.name", host)) &&
           cc_json_dump(resource, JSON_COMPACT, out, err);
}

bool cc_exporter_start(const cc_exporter_settings *settings, cc_metrics *metrics, cc_exporter **out,
                       cc_error *err) {
    CC_AUTO(cc_exporter) *self = malloc(sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *self = (cc_exporter){.settings = *settings,
                          .metrics = metrics,
                          .stop = eventfd(0, EFD_CLOEXEC),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!cc_base_url_parse(settings->endpoint, "traces.endpoint", &self->base, err) ||
        !cc_buffer_printf(&self->url, err, "%s/v1/traces", self->base.text) ||
        !describe_resource(settings->service_name, &self->resource, err) ||
        (settings->header_file != NULL &&
         !read_header(settings->header_file, &self->header, err))) {
        return false;
    }
    if (!self->base.tls && !self->base.loopback) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "traces.endpoint must be https, unless it is on loopback");
    }
    self->started = self->stop >= 0 && pthread_create(&self->thread, NULL, run, self) == 0;
    if (!self->started) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "cannot start the thread that exports spans");
    }
    *out = CC_MOVE(self);
    return true;
}

void cc_exporter_free(cc_exporter *exporter) {
    if (exporter == NULL) {
        return;
    }
    if (exporter->started) {
        (void)eventfd_write(exporter->stop, 1);
        (void)pthread_join(exporter->thread, NULL);
    }
    cc_close(&exporter->stop);
    batch_drop(&exporter->queue);
    cc_buffer_drop(&exporter->resource);
    cc_buffer_drop(&exporter->header);
    cc_buffer_drop(&exporter->url);
    free(exporter);
}
