#ifndef CC_COMMON_RANDOM_HEX_H
#define CC_COMMON_RANDOM_HEX_H

#include "common/openssl.h"
#include "common/text.h"

#define CC_RANDOM_HEX_MAX 65

/* Fills `out` with random digits and a NUL, for an id. `size` is odd, and at most that. */
CC_MUST_USE static inline bool cc_random_hex(char *out, size_t size, cc_error *err) {
    uint8_t bytes[CC_RANDOM_HEX_MAX / 2];
    return cc_random(bytes, size / 2, err) &&
           cc_hex_encode((cc_bytes){bytes, size / 2}, out) != NULL;
}

#endif
