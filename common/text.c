#include "common/text.h"

#include <inttypes.h>
#include <string.h>

/* The length of the printable character at `text`, or 0 if there is none (RFC 3629, section 3). */
static size_t printable_len(const uint8_t *text) {
    if (text[0] < 0x80) {
        return text[0] >= 0x20 && text[0] != 0x7F ? 1 : 0;
    }
    if (text[0] < 0xC2 || text[0] > 0xF4) {
        return 0;
    }
    size_t len = text[0] >= 0xF0 ? 4 : text[0] >= 0xE0 ? 3 : 2;
    uint32_t point = text[0] & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((text[i] & 0xC0) != 0x80) {
            return 0;
        }
        point = point << 6 | (text[i] & 0x3FU);
    }
    static const uint32_t lowest[] = {[2] = 0xA0, [3] = 0x800, [4] = 0x10000};
    bool valid = point >= lowest[len] && point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF);
    bool reorders = (point >= 0x2028 && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
    return valid && !reorders ? len : 0;
}

void cc_text_clean(char *text) {
    while (*text != '\0') {
        size_t len = printable_len((const uint8_t *)text);
        if (len == 0) {
            *text = '?';
            len = 1;
        }
        text += len;
    }
}

bool cc_text_is_printable(cc_bytes text) {
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] < 0x20 || text.data[i] > 0x7E) {
            return false;
        }
    }
    return true;
}

cc_bytes cc_text_skip_bom(cc_bytes text) {
    cc_bytes bom = cc_bytes_of_text("\xEF\xBB\xBF");
    return cc_bytes_start_with(text, bom) ? (cc_bytes){text.data + bom.len, text.len - bom.len}
                                          : text;
}

char *cc_hex_encode(cc_bytes bytes, char *out) {
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes.len; i++) {
        out[2 * i] = digits[bytes.data[i] >> 4];
        out[2 * i + 1] = digits[bytes.data[i] & 0xF];
    }
    out[2 * bytes.len] = '\0';
    return out;
}

static int hex_value(uint8_t digit) {
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    digit |= 0x20;
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool cc_hex_decode(cc_bytes text, const char *field, cc_buffer *out, cc_error *err) {
    for (size_t i = 0; i < text.len; i++) {
        if (hex_value(text.data[i]) < 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "%s: character %zu is not a hex digit", field,
                           i + 1);
        }
    }
    if (text.len % 2 != 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s has an odd number of hex digits (%zu)", field,
                       text.len);
    }
    if (!cc_buffer_reserve(out, text.len / 2, err)) {
        return false;
    }
    for (size_t i = 0; i < text.len; i += 2) {
        out->data[out->len + i / 2] =
            (uint8_t)(hex_value(text.data[i]) * 16 + hex_value(text.data[i + 1]));
    }
    cc_buffer_set_len(out, out->len + text.len / 2);
    return true;
}

bool cc_hex_decode_exact(const char *text, const char *field, size_t len, uint8_t *out,
                         cc_error *err) {
    if (strlen(text) != 2 * len) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s needs %zu hex digits, found %zu characters",
                       field, 2 * len, strlen(text));
    }
    CC_AUTO(cc_buffer) decoded = {0};
    if (!cc_hex_decode(cc_bytes_of_text(text), field, &decoded, err)) {
        return false;
    }
    cc_bytes view = cc_buffer_bytes(&decoded);
    return cc_read_copy(&view, field, len, out, err);
}

bool cc_number_parse(const char *text, const char *field, uint64_t min, uint64_t max, uint64_t *out,
                     cc_error *err) {
    bool hex = strncasecmp(text, "0x", 2) == 0;
    const char *digits = hex ? text + 2 : text;
    size_t count = strspn(digits, hex ? "0123456789abcdefABCDEF" : "0123456789");
    errno = 0;
    uint64_t value = strtoull(digits, NULL, hex ? 16 : 10);
    if (count == 0 || digits[count] != '\0' || errno != 0 || value < min || value > max) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%.40s'",
                       field, min, max, text);
    }
    *out = value;
    return true;
}
