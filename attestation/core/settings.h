/* Strict reading of JSON that people write. Errors are CC_ERR_USAGE and name the key. */
#ifndef CC_ATTESTATION_SETTINGS_H
#define CC_ATTESTATION_SETTINGS_H

#include "common/json.h"

typedef bool cc_setting_reader(void *target, json_t *value, cc_error *err);

/* A table of settings ends with {NULL}. */
typedef struct {
    const char *key;
    cc_setting_reader *read;
    bool required;
} cc_setting;

/* Reads an object's members in the table's order. An unknown key is an error, but for "comment". */
CC_MUST_USE bool cc_settings_read(void *target, json_t *object, const cc_setting *table,
                                  cc_error *err);

/* Reads each item of a list that is not empty. A lone value counts as a list of one. */
CC_MUST_USE bool cc_setting_each(void *target, json_t *value, cc_setting_reader *read,
                                 cc_error *err);

CC_MUST_USE bool cc_setting_bool(const json_t *value, bool *out, cc_error *err);
CC_MUST_USE bool cc_setting_number(const json_t *value, uint32_t max, uint32_t *out, cc_error *err);
CC_MUST_USE bool cc_setting_string(const json_t *value, const char **out, cc_error *err);

/* A list of bit numbers, as a mask. */
CC_MUST_USE bool cc_setting_bits(json_t *value, uint64_t *out, cc_error *err);

/* Copies a string that is not empty and fits in `size` bytes with its NUL. */
CC_MUST_USE bool cc_setting_text(const json_t *value, size_t size, char *out, cc_error *err);
CC_MUST_USE bool cc_setting_time(const json_t *value, time_t *out, cc_error *err);

/* Appends the bytes of hex text: either case, with or without 0x. */
CC_MUST_USE bool cc_setting_hex(const char *text, cc_buffer *out, cc_error *err);

#endif
