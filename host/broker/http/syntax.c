#include "host/broker/http/syntax.h"

#include <string.h>

static bool is_control(uint8_t byte) {
    return (byte < ' ' && byte != '\t') || byte == 0x7f;
}

bool cc_http_take_line(cc_bytes *in, cc_bytes *line, bool *whole, cc_error *err) {
    size_t len = 0;
    while (len < in->len && !is_control(in->data[len])) {
        len++;
    }
    cc_bytes rest = *in;
    cc_bytes line_end = cc_bytes_of_text("\r\n");
    if (!cc_read_bytes(&rest, "a line", len, line, err)) {
        return false;
    }
    *whole = cc_bytes_take_prefix(&rest, line_end);
    if (*whole) {
        *in = rest;
    }
    return *whole || cc_bytes_start_with(line_end, rest) ||
           CC_FAIL(err, CC_ERR_MALFORMED,
                   "an HTTP line holds a control character, or does not end in CRLF");
}

cc_bytes cc_http_take_until(cc_bytes *in, char separator) {
    const uint8_t *found = in->len == 0 ? NULL : memchr(in->data, separator, in->len);
    cc_bytes before = {in->data, found == NULL ? in->len : (size_t)(found - in->data)};
    *in = found == NULL ? (cc_bytes){in->data, 0} : (cc_bytes){found + 1, in->len - before.len - 1};
    return before;
}

cc_bytes cc_http_trim(cc_bytes text) {
    while (cc_bytes_take_prefix(&text, cc_bytes_of_text(" ")) ||
           cc_bytes_take_prefix(&text, cc_bytes_of_text("\t"))) {
    }
    while (text.len > 0 && (text.data[text.len - 1] == ' ' || text.data[text.len - 1] == '\t')) {
        text.len--;
    }
    return text;
}

bool cc_http_is_token(cc_bytes text) {
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        if (byte <= ' ' || byte > '~' || strchr("\"(),/:;<=>?@[\\]{}", byte) != NULL) {
            return false;
        }
    }
    return text.len > 0;
}

bool cc_http_is_value(cc_bytes text) {
    for (size_t i = 0; i < text.len; i++) {
        if (is_control(text.data[i])) {
            return false;
        }
    }
    return true;
}
