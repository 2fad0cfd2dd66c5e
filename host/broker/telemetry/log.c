#include "host/broker/telemetry/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/text.h"

void cc_broker_log_event(const char *event, json_t *fields) {
    char now[CC_TIME_SIZE];
    cc_error ignored;
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(json_t) *line =
        json_pack("{s:s, s:s}", "time", cc_time_format(time(NULL), now), "event", event);
    (void)json_object_update_new(line, fields);
    if (cc_json_dump(line, JSON_COMPACT | JSON_ENSURE_ASCII, &text, &ignored)) {
        (void)fprintf(stderr, "%s\n", cc_buffer_text(&text));
    }
}

void cc_broker_log(const char *format, ...) {
    char message[2048];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    cc_text_clean(message);
    cc_broker_log_event("note", json_pack("{s:s}", "message", message));
}
