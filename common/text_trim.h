#ifndef CC_COMMON_TEXT_TRIM_H
#define CC_COMMON_TEXT_TRIM_H

#include "common/text.h"

/* Removes what an editor puts around a value in a file: a byte order mark and final line breaks. */
static inline void cc_text_trim(cc_buffer *text) {
    cc_buffer_consume(text, text->len - cc_text_skip_bom(cc_buffer_bytes(text)).len);
    while (text->len > 0 &&
           (text->data[text->len - 1] == '\n' || text->data[text->len - 1] == '\r')) {
        cc_buffer_set_len(text, text->len - 1);
    }
}

#endif
