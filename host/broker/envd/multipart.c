#include "host/broker/envd/multipart.h"

#include <string.h>

#include "host/broker/http/syntax.h"

#define BOUNDARY_MAX 70 /* RFC 2046, 5.1.1. */
#define MALFORMED(err, what) CC_FAIL((err), CC_ERR_MALFORMED, "the multipart body %s", (what))

void cc_multipart_drop(cc_multipart *parser) {
    cc_buffer_drop(&parser->delimiter);
    cc_buffer_drop(&parser->pending);
}

static bool take(cc_bytes *in, const char *prefix) {
    return cc_bytes_take_prefix(in, cc_bytes_of_text(prefix));
}

static bool is_named(cc_bytes text, const char *name) {
    return text.len == strlen(name) && strncasecmp((const char *)text.data, name, text.len) == 0;
}

/* Browsers and the SDKs write three characters as percent escapes; curl and Go use backslashes. */
static bool take_quoted(cc_bytes *in, cc_buffer *out, cc_error *err) {
    static const char *const escapes[][2] = {
        {"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}, {"\\\"", "\""}, {"\\\\", "\\"}};
    while (!take(in, "\"")) {
        cc_bytes next = {0};
        for (size_t i = 0; next.len == 0 && i < CC_COUNT(escapes); i++) {
            next = take(in, escapes[i][0]) ? cc_bytes_of_text(escapes[i][1]) : next;
        }
        if (next.len == 0 && !cc_read_bytes(in, "a quoted string", 1, &next, err)) {
            return MALFORMED(err, "has a quoted string without an end");
        }
        if (!cc_buffer_append(out, next, err)) {
            return false;
        }
    }
    (void)cc_http_take_until(in, ';');
    return true;
}

/* Appends the parameter `name` of a field's value. out->data stays NULL if there is none. */
static bool find_parameter(cc_bytes value, const char *name, cc_buffer *out, cc_error *err) {
    (void)cc_http_take_until(&value, ';');
    while (value.len > 0) {
        bool wanted = is_named(cc_http_trim(cc_http_take_until(&value, '=')), name);
        CC_AUTO(cc_buffer) text = {0};
        if (!(take(&value, "\"")
                  ? take_quoted(&value, &text, err)
                  : cc_buffer_append(&text, cc_http_trim(cc_http_take_until(&value, ';')), err))) {
            return false;
        }
        if (wanted) {
            return cc_buffer_append(out, cc_buffer_bytes(&text), err);
        }
    }
    return true;
}

bool cc_multipart_begin(cc_multipart *parser, const char *type, cc_error *err) {
    CC_AUTO(cc_buffer) boundary = {0};
    if (!find_parameter(cc_bytes_of_text(type), "boundary", &boundary, err)) {
        return false;
    }
    if (boundary.len == 0 || boundary.len > BOUNDARY_MAX) {
        return MALFORMED(err, "needs a boundary of 1 to 70 bytes in its Content-Type");
    }
    /* With a line break in front, the first boundary looks like the others. */
    return cc_buffer_printf(&parser->delimiter, err, "\r\n--%s", cc_buffer_text(&boundary)) &&
           cc_buffer_printf(&parser->pending, err, "\r\n");
}

static bool begin_part(const cc_multipart *parser, cc_bytes head, cc_error *err) {
    CC_AUTO(cc_buffer) name = {0};
    CC_AUTO(cc_buffer) file_name = {0};
    bool described = false;
    for (bool first = true, whole = true; head.len > 0 && whole; first = false) {
        cc_bytes line = {0};
        if (!cc_http_take_line(&head, &line, &whole, err) ||
            (first && cc_http_trim(line).len > 0)) {
            return MALFORMED(err, "has a part with a bad head");
        }
        if (!described && is_named(cc_http_take_until(&line, ':'), "Content-Disposition")) {
            described = true;
            if (!find_parameter(line, "name", &name, err) ||
                !find_parameter(line, "filename", &file_name, err)) {
                return false;
            }
        }
    }
    return described ? parser->sink.begin(parser->sink.context, cc_buffer_text(&name),
                                          (const char *)file_name.data, err)
                     : MALFORMED(err, "has a part without a Content-Disposition");
}

/* How many bytes come before `wanted`; all of them if it is not there. */
static size_t distance_to(cc_bytes in, cc_bytes wanted) {
    const uint8_t *found = memmem(in.data, in.len, wanted.data, wanted.len);
    return found == NULL ? in.len : (size_t)(found - in.data);
}

/* What follows a boundary. *more says whether there may be something else to take. */
static bool take_head(cc_multipart *parser, cc_bytes *in, bool *more, cc_error *err) {
    cc_bytes blank_line = cc_bytes_of_text("\r\n\r\n");
    size_t len = distance_to(*in, blank_line);
    *more = true;
    if (take(in, "--")) {
        parser->state = CC_MULTIPART_DONE;
        return true;
    }
    if (len > CC_MULTIPART_HEAD_MAX) {
        return MALFORMED(err, "has a part whose head is over 16 KiB");
    }
    *more = len < in->len;
    if (!*more) {
        return true;
    }
    cc_bytes head;
    parser->state = CC_MULTIPART_CONTENT;
    return cc_read_bytes(in, "a part's head", len + blank_line.len, &head, err) &&
           begin_part(parser, head, err);
}

static bool take_content(cc_multipart *parser, cc_bytes *in, bool *more, cc_error *err) {
    const cc_multipart_sink *sink = &parser->sink;
    cc_bytes delimiter = cc_buffer_bytes(&parser->delimiter);
    bool in_part = parser->state == CC_MULTIPART_CONTENT;
    size_t len = distance_to(*in, delimiter);
    *more = len < in->len;
    if (!*more) { /* Its last bytes may be the start of a boundary. */
        len = len < delimiter.len ? 0 : len - delimiter.len;
    }
    cc_bytes content;
    if (!cc_read_bytes(in, "a part", len, &content, err) ||
        (in_part && len > 0 && !sink->data(sink->context, content, err))) {
        return false;
    }
    if (!cc_bytes_take_prefix(in, delimiter)) {
        return true;
    }
    parser->state = CC_MULTIPART_HEAD;
    return !in_part || sink->end(sink->context, err);
}

bool cc_multipart_feed(cc_multipart *parser, cc_bytes piece, cc_error *err) {
    if (parser->state == CC_MULTIPART_DONE) {
        return true;
    }
    if (!cc_buffer_append(&parser->pending, piece, err)) {
        return false;
    }
    cc_bytes in = cc_buffer_bytes(&parser->pending);
    for (bool more = true; more && parser->state != CC_MULTIPART_DONE;) {
        if (!(parser->state == CC_MULTIPART_HEAD ? take_head : take_content)(parser, &in, &more,
                                                                             err)) {
            return false;
        }
    }
    cc_buffer_consume(&parser->pending, parser->pending.len - in.len);
    return true;
}

bool cc_multipart_finish(const cc_multipart *parser, cc_error *err) {
    return parser->state == CC_MULTIPART_DONE || MALFORMED(err, "ends before its last boundary");
}
