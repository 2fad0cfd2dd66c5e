/* The frames that carry a workload's state, in either direction. */
#ifndef CC_GUEST_CONTROL_PARTS_H
#define CC_GUEST_CONTROL_PARTS_H

#include "common/channel/control.h"
#include "common/frame.h"

/* What the guest sends in one frame. */
#define CC_PARTS_SENT_MAX ((size_t)256 << 10)

/* `CC_AUTO(cc_parts) parts = {.stream = stream};`, then cc_parts_open(). */
typedef struct {
    int stream;
    uint8_t *data; /* CC_CONTROL_DATA_MAX bytes, aligned for direct I/O. */
    /* The frame that was received last. A name, or the JSON of the end, is in `data`. */
    uint8_t type;
    uint64_t offset;
    size_t len;
} cc_parts;

CC_MUST_USE bool cc_parts_open(cc_parts *parts, cc_error *err);
void cc_parts_drop(cc_parts *parts);

CC_MUST_USE bool cc_parts_send_name(cc_parts *parts, const char *name, bool relative,
                                    cc_error *err);

/* Sends the first `len` bytes of `data`. */
CC_MUST_USE bool cc_parts_send_data(cc_parts *parts, uint64_t offset, size_t len, cc_error *err);
CC_MUST_USE bool cc_parts_send_hole(cc_parts *parts, uint64_t offset, uint64_t len, cc_error *err);

CC_MUST_USE bool cc_parts_receive(cc_parts *parts, cc_error *err);

#endif
