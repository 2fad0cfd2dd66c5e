/* A borrowed view of bytes, and the one bounded reader that every parser is built on. */
#ifndef CC_COMMON_BYTES_H
#define CC_COMMON_BYTES_H

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

typedef struct {
    const uint8_t *data;
    size_t len;
} cc_bytes;

/* A view of a whole array, or of any other object. */
#define CC_BYTES_OF(object) ((cc_bytes){(const uint8_t *)&(object), sizeof(object)})

/* A view of a string, without its NUL. */
cc_bytes cc_bytes_of_text(const char *text);

/* These are not constant-time. */
bool cc_bytes_equal(cc_bytes a, cc_bytes b);
bool cc_bytes_start_with(cc_bytes bytes, cc_bytes prefix);
bool cc_bytes_all_zero(cc_bytes bytes);

/* Consumes `prefix` if `in` starts with it, and says whether it did. */
bool cc_bytes_take_prefix(cc_bytes *in, cc_bytes prefix);

/* Each reader consumes from the front of `in`. On CC_ERR_MALFORMED nothing has changed. */
CC_MUST_USE bool cc_read_bytes(cc_bytes *in, const char *field, size_t len, cc_bytes *out,
                               cc_error *err);
CC_MUST_USE bool cc_read_copy(cc_bytes *in, const char *field, size_t len, void *out,
                              cc_error *err);
CC_MUST_USE bool cc_read_skip(cc_bytes *in, const char *field, size_t len, cc_error *err);
CC_MUST_USE bool cc_read_u8(cc_bytes *in, const char *field, uint8_t *out, cc_error *err);
CC_MUST_USE bool cc_read_le16(cc_bytes *in, const char *field, uint16_t *out, cc_error *err);
CC_MUST_USE bool cc_read_le32(cc_bytes *in, const char *field, uint32_t *out, cc_error *err);
CC_MUST_USE bool cc_read_le64(cc_bytes *in, const char *field, uint64_t *out, cc_error *err);
CC_MUST_USE bool cc_read_be16(cc_bytes *in, const char *field, uint16_t *out, cc_error *err);
CC_MUST_USE bool cc_read_be32(cc_bytes *in, const char *field, uint32_t *out, cc_error *err);

/* A little-endian length of 16 or 32 bits, then a view of that many bytes. */
CC_MUST_USE bool cc_read_sized16(cc_bytes *in, const char *field, cc_bytes *out, cc_error *err);
CC_MUST_USE bool cc_read_sized32(cc_bytes *in, const char *field, cc_bytes *out, cc_error *err);

/* A view of `len` bytes at `offset`, for formats that hold offsets. */
CC_MUST_USE bool cc_read_at(cc_bytes in, const char *field, uint64_t offset, uint64_t len,
                            cc_bytes *out, cc_error *err);

/* Fails if anything is left. */
CC_MUST_USE bool cc_read_end(cc_bytes in, const char *what, cc_error *err);

/* Store the low `width` bytes (at most 8) of a number. */
void cc_store_le(uint8_t *out, size_t width, uint64_t value);
void cc_store_be(uint8_t *out, size_t width, uint64_t value);

#endif
