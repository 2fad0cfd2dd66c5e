#include "host/broker/http/url.h"

#include "common/text.h"
#include "host/broker/http/syntax.h"

bool cc_url_decode(cc_bytes text, bool plus_is_space, cc_buffer *out, cc_error *err) {
    while (text.len > 0) {
        uint8_t byte = 0;
        char digits[3] = "";
        if (!cc_read_u8(&text, "a URL", &byte, err)) {
            return false;
        }
        if (byte == '+' && plus_is_space) {
            byte = ' ';
        } else if (byte == '%' && !(cc_read_copy(&text, "an escape", 2, digits, err) &&
                                    cc_hex_decode_exact(digits, "an escape", 1, &byte, err))) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "in a URL, two hex digits follow each %%");
        }
        if (byte == 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "a URL cannot hold a NUL");
        }
        if (!cc_buffer_append(out, CC_BYTES_OF(byte), err)) {
            return false;
        }
    }
    return true;
}

static bool add_field(json_t *fields, cc_bytes field, cc_error *err) {
    CC_AUTO(cc_buffer) name = {0};
    CC_AUTO(cc_buffer) value = {0};
    if (!cc_url_decode(cc_http_take_until(&field, '='), true, &name, err) ||
        !cc_url_decode(field, true, &value, err)) {
        return false;
    }
    if (json_object_size(fields) == CC_URL_FIELDS_MAX ||
        json_object_get(fields, cc_buffer_text(&name)) != NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a query has at most %d fields, each given once",
                       CC_URL_FIELDS_MAX);
    }
    return json_object_set_new(fields, cc_buffer_text(&name),
                               json_string(cc_buffer_text(&value))) == 0 ||
           CC_FAIL(err, CC_ERR_MALFORMED, "the query is not UTF-8");
}

bool cc_url_parse_query(const char *query, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *fields = json_object();
    if (fields == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    for (cc_bytes rest = cc_bytes_of_text(query); rest.len > 0;) {
        cc_bytes field = cc_http_take_until(&rest, '&');
        if (field.len > 0 && !add_field(fields, field, err)) {
            return false;
        }
    }
    *out = CC_MOVE(fields);
    return true;
}
