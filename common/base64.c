#include "common/base64.h"

#include <openssl/evp.h>

bool cc_base64_encode(cc_bytes bytes, cc_buffer *out, cc_error *err) {
    size_t len = (bytes.len + 2) / 3 * 4;
    /* The buffer's limit also keeps the length within an int. */
    if (!cc_buffer_reserve(out, len, err)) {
        return false;
    }
    (void)EVP_EncodeBlock(out->data + out->len, bytes.data, (int)bytes.len);
    cc_buffer_set_len(out, out->len + len);
    return true;
}

bool cc_base64url_encode(cc_bytes bytes, cc_buffer *out, cc_error *err) {
    size_t at = out->len;
    if (!cc_base64_encode(bytes, out, err)) {
        return false;
    }
    for (; at < out->len && out->data[at] != '='; at++) {
        uint8_t digit = out->data[at];
        out->data[at] = digit == '+' ? '-' : digit == '/' ? '_' : digit;
    }
    cc_buffer_set_len(out, at);
    return true;
}

/* The digit in the standard alphabet, or 0 if it is in neither. */
static uint8_t standard_digit(uint8_t digit) {
    uint8_t lower = digit | 0x20;
    if ((lower >= 'a' && lower <= 'z') || (digit >= '/' && digit <= '9') || digit == '+') {
        return digit;
    }
    return digit == '-' ? '+' : digit == '_' ? '/' : 0;
}

bool cc_base64_decode(cc_bytes text, const char *field, cc_buffer *out, cc_error *err) {
    size_t digits = text.len;
    while (digits > 0 && text.len - digits < 2 && text.data[digits - 1] == '=') {
        digits--;
    }
    if (digits % 4 == 1 || (digits < text.len && text.len % 4 != 0)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s: base64 cannot be %zu characters long", field,
                       text.len);
    }
    /* EVP_DecodeBlock() wants whole groups, and reads '=' anywhere as zero bits. */
    size_t padded = (digits + 3) / 4 * 4;
    CC_AUTO(cc_buffer) groups = {0};
    if (!cc_buffer_reserve(&groups, padded, err) || !cc_buffer_reserve(out, padded / 4 * 3, err)) {
        return false;
    }
    for (size_t i = 0; i < padded; i++) {
        groups.data[i] = i < digits ? standard_digit(text.data[i]) : 'A';
        if (groups.data[i] == 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "%s: character %zu is not base64", field, i + 1);
        }
    }
    if (padded > 0 && EVP_DecodeBlock(out->data + out->len, groups.data, (int)padded) < 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is not base64", field);
    }
    cc_buffer_set_len(out, out->len + digits * 3 / 4);
    return true;
}
