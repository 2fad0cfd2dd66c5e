/* Messages on a byte stream: a type byte, a big-endian 32-bit length, and that many bytes. */
#ifndef CC_COMMON_FRAME_H
#define CC_COMMON_FRAME_H

#include "common/clock.h"
#include "common/json.h"

#define CC_FRAME_HEADER_SIZE 5

/* The payload is borrowed. */
typedef struct {
    uint8_t type;
    cc_bytes payload;
} cc_frame;

CC_MUST_USE bool cc_frame_append(cc_buffer *out, uint8_t type, cc_bytes payload, cc_error *err);
CC_MUST_USE bool cc_frame_append_json(cc_buffer *out, uint8_t type, const json_t *payload,
                                      cc_error *err);

/* Takes a frame from the front of `in` if all of it is there, and says so in *whole.
 * A payload of more than `max` bytes is CC_ERR_LIMIT as soon as the header is there. */
CC_MUST_USE bool cc_frame_take(cc_bytes *in, size_t max, cc_frame *out, bool *whole, cc_error *err);

CC_MUST_USE bool cc_frame_write(int fd, uint8_t type, cc_bytes payload, cc_deadline deadline,
                                cc_error *err);
CC_MUST_USE bool cc_frame_write_json(int fd, uint8_t type, const json_t *payload,
                                     cc_deadline deadline, cc_error *err);

/* Reads one frame and not a byte more. It replaces the contents of `storage`, and borrows them. */
CC_MUST_USE bool cc_frame_read(int fd, size_t max, cc_deadline deadline, cc_buffer *storage,
                               cc_frame *out, cc_error *err);

/* The same from any source of bytes. `read` fills all of `data`, or fails. */
typedef bool cc_frame_source(void *source, void *data, size_t len, cc_deadline deadline,
                             cc_error *err);
CC_MUST_USE bool cc_frame_read_from(cc_frame_source *read, void *source, size_t max,
                                    cc_deadline deadline, cc_buffer *storage, cc_frame *out,
                                    cc_error *err);

#endif
