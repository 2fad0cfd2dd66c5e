#include "host/broker/tools/transport.h"

#include <string.h>

#include "common/text.h"

#define ESCAPE_LEN (sizeof "\\u0000" - 1)
#define NO_UNIT (-1)

bool cc_errand_check(cc_errand *errand, cc_error *err) {
    if (errand->tick != NULL && !errand->tick(errand->context, err)) {
        errand->abandoned = true;
        return false;
    }
    return cc_deadline_left_ms(errand->deadline) != 0 ||
           CC_FAIL(err, CC_ERR_TIMEOUT, "it did not answer in time");
}

bool cc_errand_report(cc_errand *errand, json_t *progress, cc_error *err) {
    errand->abandoned =
        errand->progress != NULL && !errand->progress(errand->context, progress, err);
    return !errand->abandoned;
}

/* The UTF-16 code unit of the escape at that offset. */
static int unit_at(const cc_buffer *text, size_t offset) {
    cc_bytes escape;
    cc_error ignored;
    char digits[ESCAPE_LEN] = "";
    uint8_t unit[2];
    return cc_read_at(cc_buffer_bytes(text), "an escape", offset, ESCAPE_LEN, &escape, &ignored) &&
                   cc_bytes_take_prefix(&escape, cc_bytes_of_text("\\u")) &&
                   cc_read_copy(&escape, "its digits", escape.len, digits, &ignored) &&
                   cc_hex_decode_exact(digits, "an escape", sizeof unit, unit, &ignored)
               ? unit[0] << 8 | unit[1]
               : NO_UNIT;
}

static bool is_surrogate(int unit, int first) {
    return unit >= first && unit < first + 0x400;
}

bool cc_transport_parse(cc_buffer *text, cc_mcp_message *out, cc_error *err) {
    for (size_t at = 0; at + 1 < text->len; at++) {
        if (text->data[at] != '\\') {
            continue;
        }
        int unit = text->data[at + 1] == 'u' ? unit_at(text, at) : NO_UNIT;
        if (is_surrogate(unit, 0xD800) && is_surrogate(unit_at(text, at + ESCAPE_LEN), 0xDC00)) {
            at += ESCAPE_LEN;
        } else if (unit == 0 || is_surrogate(unit, 0xD800) || is_surrogate(unit, 0xDC00)) {
            memcpy(&text->data[at], "\\ufffd", ESCAPE_LEN);
        }
        at++;
    }
    return cc_mcp_parse(cc_buffer_bytes(text), out, err);
}

/* The gateway declares no capability, so a server gets no sampling, elicitation or roots. */
json_t *cc_transport_hear(cc_transport *transport, const cc_mcp_message *message) {
    if (cc_mcp_is(message, "notifications/tools/list_changed")) {
        transport->list_changed = true;
    }
    return message->kind != CC_MCP_REQUEST ? NULL
           : cc_mcp_is(message, "ping")    ? cc_mcp_result(message->id, json_object())
                                           : cc_mcp_error(message->id, CC_MCP_NO_SUCH_METHOD,
                                                          "the gateway does not carry this");
}

bool cc_transport_answers(const cc_mcp_message *message, json_int_t id) {
    return message->kind == CC_MCP_RESPONSE && json_integer_value(message->id) == id;
}

/* A request's id is also its progress token. */
bool cc_transport_reports(const cc_mcp_message *message, json_int_t id) {
    return message->kind == CC_MCP_NOTIFICATION && cc_mcp_is(message, "notifications/progress") &&
           cc_json_integer(message->params, "progressToken") == id;
}
