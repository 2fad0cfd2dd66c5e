#include "host/broker/tools/sse.h"

#include <string.h>

#include "common/text.h"
#include "host/broker/http/syntax.h"

void cc_sse_drop(cc_sse *sse) {
    cc_buffer_drop(&sse->line);
    cc_buffer_drop(&sse->data);
    memcpy(sse->id, sse->last_id, sizeof sse->id);
    sse->after_return = false;
    sse->other_type = false;
}

static bool is(cc_bytes text, const char *word) {
    return cc_bytes_equal(text, cc_bytes_of_text(word));
}

static bool read_field(cc_sse *sse, cc_error *err) {
    cc_bytes value = cc_text_skip_bom(cc_buffer_bytes(&sse->line));
    cc_bytes name = cc_http_take_until(&value, ':');
    (void)cc_bytes_take_prefix(&value, cc_bytes_of_text(" "));
    if (is(name, "data")) {
        return cc_buffer_append(&sse->data, value, err) &&
               cc_buffer_append(&sse->data, cc_bytes_of_text("\n"), err);
    }
    char text[CC_SSE_ID_SIZE] = "";
    if (value.len > 0 && value.len < sizeof text && cc_text_is_printable(value)) {
        memcpy(text, value.data, value.len);
    }
    cc_error ignored;
    if (is(name, "event")) {
        sse->other_type = value.len > 0 && !is(value, "message");
    } else if (is(name, "id")) {
        memcpy(sse->id, text, sizeof sse->id);
    } else if (is(name, "retry")) {
        (void)!cc_number_parse(text, "retry", 0, UINT32_MAX, &sse->retry_ms, &ignored);
    }
    return true;
}

static void end_event(cc_sse *sse, cc_buffer *data) {
    memcpy(sse->last_id, sse->id, sizeof sse->last_id);
    if (sse->data.len > 1 && !sse->other_type) {
        cc_buffer_set_len(&sse->data, sse->data.len - 1);
        *data = cc_buffer_move(&sse->data);
    }
    cc_buffer_drop(&sse->data);
    sse->other_type = false;
}

bool cc_sse_take(cc_sse *sse, cc_bytes *in, size_t max, cc_buffer *data, cc_error *err) {
    cc_buffer_drop(data);
    while (in->len > 0 && data->len == 0) {
        if (sse->after_return) {
            (void)cc_bytes_take_prefix(in, cc_bytes_of_text("\n"));
            sse->after_return = false;
        }
        size_t len = 0;
        while (len < in->len && in->data[len] != '\r' && in->data[len] != '\n') {
            len++;
        }
        if (sse->data.len + sse->line.len + len > max) {
            return CC_FAIL(err, CC_ERR_LIMIT, "it sent an event of more than %zu bytes", max);
        }
        cc_bytes text;
        uint8_t end = 0;
        if (!cc_read_bytes(in, "a line", len, &text, err) ||
            !cc_buffer_append(&sse->line, text, err) ||
            (in->len > 0 && !cc_read_u8(in, "its end", &end, err))) {
            return false;
        }
        if (end == 0) {
            break;
        }
        sse->after_return = end == '\r';
        if (sse->line.len == 0) {
            end_event(sse, data);
        } else if (!read_field(sse, err)) {
            return false;
        }
        cc_buffer_drop(&sse->line);
    }
    return true;
}
