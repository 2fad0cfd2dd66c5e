/* Reads server-sent events (WHATWG HTML, section 9.2.6), wherever their pieces end. No I/O. */
#ifndef CC_BROKER_TOOLS_SSE_H
#define CC_BROKER_TOOLS_SSE_H

#include "common/buffer.h"

#define CC_SSE_TYPE "text/event-stream"
#define CC_SSE_ID_SIZE 512

/* `CC_AUTO(cc_sse) sse = {0};` */
typedef struct {
    char last_id[CC_SSE_ID_SIZE]; /* Of the last whole event; "" if it cannot be sent back. */
    uint64_t retry_ms;            /* 0 until the server says. */

    char id[CC_SSE_ID_SIZE];
    cc_buffer line;
    cc_buffer data;
    bool after_return;
    bool other_type;
} cc_sse;

/* Forgets an event that is not whole, so it also readies the reader for the next connection. */
void cc_sse_drop(cc_sse *sse);

/* Consumes from `in` up to the end of the next event of the type "message" that has data, and
 * replaces *data with that. *data is empty if `in` ran out first. An event of more than `max` bytes
 * is CC_ERR_LIMIT. */
CC_MUST_USE bool cc_sse_take(cc_sse *sse, cc_bytes *in, size_t max, cc_buffer *data, cc_error *err);

#endif
