#ifndef CC_COMMON_JSON_MATCH_H
#define CC_COMMON_JSON_MATCH_H

#include "common/json.h"

/* Whether `value`, which may be NULL, is the string `text`. */
static inline bool cc_json_is(const json_t *value, const char *text) {
    return json_is_string(value) &&
           cc_bytes_equal(
               (cc_bytes){(const uint8_t *)json_string_value(value), json_string_length(value)},
               cc_bytes_of_text(text));
}

#endif
