/* JSON through jansson, with the checks that every caller needs. */
#ifndef CC_COMMON_JSON_H
#define CC_COMMON_JSON_H

#include <jansson.h>

#include "common/buffer.h"

#define CC_JSON_MAX_DEPTH 32
#define CC_JSON_MAX_VALUES 100000 /* Keeps a parsed document under about 32 MB. */

CC_DEFINE_DROP(json_t, json_decref)

/* Parses one object or array. Skips a byte order mark; refuses duplicate keys, NULs and trailing
 * text. An error names `what`, the line and the cause, and never quotes the input. */
CC_MUST_USE bool cc_json_parse(cc_bytes text, const char *what, json_t **out, cc_error *err);

/* json_unpack() with a cc_error. End an object's format with '!' to refuse unknown keys. */
CC_MUST_USE bool cc_json_unpack(json_t *value, const char *what, cc_error *err, const char *format,
                                ...);

/* json_pack() with a cc_error. */
CC_MUST_USE bool cc_json_pack(json_t **out, cc_error *err, const char *format, ...);

/* Appends the text of `value`; `flags` are json_dumps()'s. */
CC_MUST_USE bool cc_json_dump(const json_t *value, size_t flags, cc_buffer *out, cc_error *err);

/* A member that is a string, or "". `object` may be NULL. */
const char *cc_json_text(const json_t *object, const char *key);

/* A member that is an integer, or 0. */
json_int_t cc_json_integer(const json_t *object, const char *key);

/* A new string of lower-case hex, or NULL when out of memory. */
json_t *cc_json_hex(cc_bytes bytes);

/* Makes jansson wipe what it frees. For main(), before any other use of jansson. */
void cc_json_wipe_on_free(void);

#endif
