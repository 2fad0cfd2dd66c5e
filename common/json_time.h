#ifndef CC_COMMON_JSON_TIME_H
#define CC_COMMON_JSON_TIME_H

#include "common/clock.h"
#include "common/json.h"

/* A new string of RFC 3339 with milliseconds, or NULL when out of memory. */
static inline json_t *cc_json_time(int64_t unix_ms) {
    char text[CC_TIME_SIZE];
    return json_sprintf("%.19s.%03dZ", cc_time_format(unix_ms / 1000, text), (int)(unix_ms % 1000));
}

#endif
