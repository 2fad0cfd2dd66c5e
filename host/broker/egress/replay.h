/* The reply to a write with an Idempotency-Key, as the workload got it, kept for its retries. */
#ifndef CC_BROKER_EGRESS_REPLAY_H
#define CC_BROKER_EGRESS_REPLAY_H

#include "host/broker/http/head.h"
#include "host/broker/idempotency/idempotency.h"

/* `CC_AUTO(cc_recording) recording = {0};` */
typedef struct {
    unsigned status;
    bool too_large;
    cc_buffer bytes; /* A version, the head without its framing, and the content. */
} cc_recording;

void cc_recording_drop(cc_recording *recording);

CC_MUST_USE bool cc_recording_begin(cc_recording *recording, const cc_http_head *response,
                                    cc_error *err);
CC_MUST_USE bool cc_recording_add(cc_recording *recording, cc_bytes content, cc_error *err);

/* Once the reply is whole: stores it, or frees the key if the status says that nothing was done. */
void cc_recording_settle(const cc_recording *recording, cc_idempotency *claim);

/* Appends the stored reply as a message that ends its connection. */
CC_MUST_USE bool cc_replay_format(cc_bytes stored, cc_buffer *out, cc_error *err);

#endif
