/* An owned, growing run of bytes. `CC_AUTO(cc_buffer) b = {0};` is an empty one.
 * Its memory is wiped whenever it is given back, so it may carry secrets in transit. */
#ifndef CC_COMMON_BUFFER_H
#define CC_COMMON_BUFFER_H

#include "common/bytes.h"
#include "common/cleanup.h"

#define CC_BUFFER_MAX ((size_t)1 << 30)

/* When `data` is not NULL, a NUL follows its `len` bytes. */
typedef struct {
    uint8_t *data;
    size_t len;
    size_t capacity;
} cc_buffer;

/* Wipes and frees the memory, and leaves the buffer empty. */
void cc_buffer_drop(cc_buffer *buffer);

/* Hands the contents on, and leaves the buffer empty. */
cc_buffer cc_buffer_move(cc_buffer *buffer);

cc_bytes cc_buffer_bytes(const cc_buffer *buffer);

/* The contents as a string; "" when empty. */
const char *cc_buffer_text(const cc_buffer *buffer);

/* Makes room for `extra` bytes after `len`. After filling some, call cc_buffer_set_len(). */
CC_MUST_USE bool cc_buffer_reserve(cc_buffer *buffer, size_t extra, cc_error *err);

/* Shortens the buffer, or lengthens it within the room reserved. */
void cc_buffer_set_len(cc_buffer *buffer, size_t len);

/* Removes the first `len` bytes. */
void cc_buffer_consume(cc_buffer *buffer, size_t len);

CC_MUST_USE bool cc_buffer_append(cc_buffer *buffer, cc_bytes bytes, cc_error *err);
CC_MUST_USE bool cc_buffer_append_zeros(cc_buffer *buffer, size_t len, cc_error *err);

/* Appends the low `width` bytes (at most 8) of a number, little-endian. */
CC_MUST_USE bool cc_buffer_append_le(cc_buffer *buffer, size_t width, uint64_t value,
                                     cc_error *err);

CC_MUST_USE __attribute__((format(printf, 3, 4))) bool
cc_buffer_printf(cc_buffer *buffer, cc_error *err, const char *format, ...);

#endif
