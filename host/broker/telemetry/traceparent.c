#include "host/broker/telemetry/traceparent.h"

#include <string.h>

#include "common/text.h"

#define FLAG_SAMPLED 0x01
#define VERSION_INVALID 0xff

bool cc_trace_context_is_valid(const cc_trace_context *context) {
    return !cc_bytes_all_zero(CC_BYTES_OF(context->trace_id)) &&
           !cc_bytes_all_zero(CC_BYTES_OF(context->span_id));
}

/* `len` bytes in lower-case hex, then a dash or the end. */
static bool take_field(cc_bytes *in, size_t len, uint8_t *out) {
    char hex[CC_TRACEPARENT_SIZE] = "";
    cc_error ignored;
    return cc_read_copy(in, "", 2 * len, hex, &ignored) &&
           strspn(hex, "0123456789abcdef") == 2 * len &&
           cc_hex_decode_exact(hex, "", len, out, &ignored) &&
           (in->len == 0 || cc_bytes_take_prefix(in, cc_bytes_of_text("-")));
}

/* Section 3.2. Only a later version may have more fields (3.2.4). */
cc_trace_context cc_traceparent_parse(const char *text) {
    cc_bytes in = cc_bytes_of_text(text == NULL ? "" : text);
    bool longer = in.len >= CC_TRACEPARENT_SIZE;
    cc_trace_context context = {0};
    uint8_t version = 0;
    uint8_t flags = 0;
    if (!take_field(&in, 1, &version) ||
        !take_field(&in, sizeof context.trace_id, context.trace_id) ||
        !take_field(&in, sizeof context.span_id, context.span_id) || !take_field(&in, 1, &flags) ||
        version == VERSION_INVALID || (version == 0 && longer) ||
        !cc_trace_context_is_valid(&context)) {
        return (cc_trace_context){0};
    }
    context.sampled = (flags & FLAG_SAMPLED) != 0;
    return context;
}

char *cc_traceparent_format(const cc_trace_context *context, char out[CC_TRACEPARENT_SIZE]) {
    char trace_id[CC_HEX_SIZE(sizeof context->trace_id)];
    char span_id[CC_HEX_SIZE(sizeof context->span_id)];
    (void)snprintf(out, CC_TRACEPARENT_SIZE, "00-%s-%s-%s",
                   cc_hex_encode(CC_BYTES_OF(context->trace_id), trace_id),
                   cc_hex_encode(CC_BYTES_OF(context->span_id), span_id),
                   context->sampled ? "01" : "00");
    return out;
}
