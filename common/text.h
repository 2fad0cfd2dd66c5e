/* Text that people type or read: hex, numbers, and making a peer's text safe to print. */
#ifndef CC_COMMON_TEXT_H
#define CC_COMMON_TEXT_H

#include <stdio.h>

#include "common/buffer.h"

/* Copies a string into an array, cut to fit. */
#define CC_TEXT_COPY(array, text) ((void)snprintf((array), sizeof(array), "%s", (text)))

#define CC_HEX_SIZE(len) (2 * (len) + 1)

/* Replaces with '?' each control character, direction override and byte that is not UTF-8. */
void cc_text_clean(char *text);

/* Whether every byte is printable ASCII. */
bool cc_text_is_printable(cc_bytes text);

/* The view without a leading UTF-8 byte order mark. */
cc_bytes cc_text_skip_bom(cc_bytes text);

/* Writes lower-case hex and a NUL to `out`, which holds CC_HEX_SIZE(bytes.len). Returns `out`. */
char *cc_hex_encode(cc_bytes bytes, char *out);

/* Appends the bytes that hex digits of either case spell. Nothing else is allowed in `text`. */
CC_MUST_USE bool cc_hex_decode(cc_bytes text, const char *field, cc_buffer *out, cc_error *err);

/* The same for a string that must spell exactly `len` bytes. */
CC_MUST_USE bool cc_hex_decode_exact(const char *text, const char *field, size_t len, uint8_t *out,
                                     cc_error *err);

/* A whole number in decimal, or hex after 0x, from `min` to `max`. Fails with CC_ERR_USAGE. */
CC_MUST_USE bool cc_number_parse(const char *text, const char *field, uint64_t min, uint64_t max,
                                 uint64_t *out, cc_error *err);

#endif
