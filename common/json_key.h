/* A number as the key of a JSON object. */
#ifndef CC_COMMON_JSON_KEY_H
#define CC_COMMON_JSON_KEY_H

#include <stdio.h>

typedef struct {
    char text[sizeof "-9223372036854775808"];
} cc_json_key;

static inline cc_json_key cc_json_key_of(long long number) {
    cc_json_key key;
    (void)snprintf(key.text, sizeof key.text, "%lld", number);
    return key;
}

#endif
