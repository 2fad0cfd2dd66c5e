/* The `traceparent` of W3C Trace Context. */
#ifndef CC_BROKER_TELEMETRY_TRACEPARENT_H
#define CC_BROKER_TELEMETRY_TRACEPARENT_H

#include "common/bytes.h"

#define CC_TRACEPARENT_SIZE 56

/* All zeros is none. */
typedef struct {
    uint8_t trace_id[16];
    uint8_t span_id[8];
    bool sampled;
} cc_trace_context;

bool cc_trace_context_is_valid(const cc_trace_context *context);

/* None, if `text` is NULL or not valid. */
cc_trace_context cc_traceparent_parse(const char *text);

/* Returns `out`. */
char *cc_traceparent_format(const cc_trace_context *context, char out[CC_TRACEPARENT_SIZE]);

#endif
