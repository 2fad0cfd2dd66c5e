#include "host/broker/egress/replay.h"

#include <stdio.h>

#define VERSION "1\n"
#define NO_CONTENT 204

void cc_recording_drop(cc_recording *recording) {
    cc_buffer_drop(&recording->bytes);
}

bool cc_recording_begin(cc_recording *recording, const cc_http_head *response, cc_error *err) {
    cc_http_head head = *response;
    cc_http_remove(&head, "Content-Length");
    recording->status = head.status;
    return cc_buffer_printf(&recording->bytes, err, VERSION) &&
           cc_http_head_format(&head, &recording->bytes, err);
}

bool cc_recording_add(cc_recording *recording, cc_bytes content, cc_error *err) {
    if (recording->bytes.len + content.len > CC_IDEMPOTENCY_RESULT_MAX) {
        recording->too_large = true;
        cc_buffer_drop(&recording->bytes);
    }
    return recording->too_large || cc_buffer_append(&recording->bytes, content, err);
}

/* These ask for the same request again: elsewhere, with a credential, or later. A status of 5xx is
 * not among them, since the server may have failed half way. */
static bool did_nothing(unsigned status) {
    return status == 307 || status == 308 || status == 401 || status == 408 || status == 425 ||
           status == 429;
}

void cc_recording_settle(const cc_recording *recording, cc_idempotency *claim) {
    if (did_nothing(recording->status)) {
        cc_idempotency_release(claim);
    } else {
        cc_idempotency_finish(claim, cc_buffer_bytes(&recording->bytes));
    }
}

bool cc_replay_format(cc_bytes stored, cc_buffer *out, cc_error *err) {
    CC_AUTO(cc_http_head) head = {0};
    bool whole = false;
    if (!cc_bytes_take_prefix(&stored, cc_bytes_of_text(VERSION)) ||
        !cc_http_head_take(&stored, CC_HTTP_RESPONSE, &head, &whole, err) || !whole) {
        return CC_FAIL(err, CC_ERR_CONFLICT,
                       "the first request with this Idempotency-Key was made, and this release "
                       "cannot read its result");
    }
    char length[24];
    (void)snprintf(length, sizeof length, "%zu", stored.len);
    cc_http_remove(&head, "Idempotent-Replayed");
    return (head.status == NO_CONTENT || cc_http_add(&head, "Content-Length", length, err)) &&
           cc_http_add(&head, "Idempotent-Replayed", "true", err) &&
           cc_http_add(&head, "Connection", "close", err) && cc_http_head_format(&head, out, err) &&
           cc_buffer_append(out, stored, err);
}
