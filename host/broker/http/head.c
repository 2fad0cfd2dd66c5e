#include "host/broker/http/head.h"

#include <string.h>

#include "common/text.h"
#include "host/broker/http/syntax.h"

#define MALFORMED(err, ...) CC_FAIL((err), CC_ERR_MALFORMED, __VA_ARGS__)

void cc_http_head_drop(cc_http_head *head) {
    cc_buffer_drop(&head->text);
    *head = (cc_http_head){0};
}

/* Copies `part` into the head's text, for which room was reserved, so that it never moves. */
static bool keep(cc_http_head *head, cc_bytes part, const char **out, cc_error *err) {
    *out = (const char *)head->text.data + head->text.len;
    return cc_buffer_append(&head->text, part, err) && cc_buffer_append_zeros(&head->text, 1, err);
}

static bool parse_version(cc_http_head *head, cc_bytes version, cc_error *err) {
    head->http_1_0 = cc_bytes_equal(version, cc_bytes_of_text("HTTP/1.0"));
    return head->http_1_0 || cc_bytes_equal(version, cc_bytes_of_text("HTTP/1.1")) ||
           MALFORMED(err, "the first line does not name HTTP/1.1 or HTTP/1.0 in its place");
}

static bool is_target(cc_bytes target) {
    return cc_bytes_start_with(target, cc_bytes_of_text("/")) && cc_text_is_printable(target) &&
           memchr(target.data, ' ', target.len) == NULL &&
           memchr(target.data, '#', target.len) == NULL;
}

static bool parse_request_line(cc_http_head *head, cc_bytes line, cc_error *err) {
    cc_bytes method = cc_http_take_until(&line, ' ');
    cc_bytes target = cc_http_take_until(&line, ' ');
    if (!cc_http_is_token(method) || !is_target(target)) {
        return MALFORMED(err, "a request begins with a method and a percent-encoded path");
    }
    return parse_version(head, line, err) && keep(head, method, &head->method, err) &&
           keep(head, target, &head->target, err);
}

static bool parse_status_line(cc_http_head *head, cc_bytes line, cc_error *err) {
    if (!parse_version(head, cc_http_take_until(&line, ' '), err)) {
        return false;
    }
    cc_bytes code = cc_http_take_until(&line, ' ');
    for (size_t i = 0; code.len == 3 && i < 3 && code.data[i] >= '0' && code.data[i] <= '9'; i++) {
        head->status = 10 * head->status + code.data[i] - '0';
    }
    return head->status >= 100 || MALFORMED(err, "a response's status is three digits");
}

/* A folded line, and space before the colon, both fail as names. */
static bool parse_field(cc_http_head *head, cc_bytes line, cc_error *err) {
    cc_bytes value = line;
    cc_bytes name = cc_http_take_until(&value, ':');
    cc_http_field field;
    if (name.len == line.len || !cc_http_is_token(name)) {
        return MALFORMED(err, "a header is a name, a colon and a value, on one line");
    }
    return keep(head, name, &field.name, err) &&
           keep(head, cc_http_trim(value), &field.value, err) &&
           cc_http_add(head, field.name, field.value, err);
}

/* `text` is a whole head. Each NUL that keep() adds stands for a separator in it. */
static bool parse(cc_bytes text, cc_http_kind kind, cc_http_head *head, cc_error *err) {
    cc_bytes line;
    bool whole = false;
    if (!cc_buffer_reserve(&head->text, text.len, err) ||
        !cc_http_take_line(&text, &line, &whole, err) ||
        !(kind == CC_HTTP_REQUEST ? parse_request_line : parse_status_line)(head, line, err)) {
        return false;
    }
    while (line.len > 0) {
        if (!cc_http_take_line(&text, &line, &whole, err) ||
            (line.len > 0 && !parse_field(head, line, err))) {
            return false;
        }
    }
    size_t hosts = cc_http_count(head, "Host");
    return kind == CC_HTTP_RESPONSE || hosts == 1 || (hosts == 0 && head->http_1_0) ||
           MALFORMED(err, "a request has exactly one Host header");
}

bool cc_http_head_take(cc_bytes *in, cc_http_kind kind, cc_http_head *out, bool *whole,
                       cc_error *err) {
    cc_bytes window = {in->data, in->len < CC_HTTP_HEAD_MAX ? in->len : CC_HTTP_HEAD_MAX};
    cc_bytes rest = window;
    cc_bytes line;
    do {
        if (!cc_http_take_line(&rest, &line, whole, err)) {
            return false;
        }
    } while (*whole && line.len > 0);
    if (!*whole) {
        return window.len < CC_HTTP_HEAD_MAX ||
               CC_FAIL(err, CC_ERR_LIMIT, "an HTTP head is at most %zu bytes", CC_HTTP_HEAD_MAX);
    }
    cc_bytes text;
    if (!cc_read_bytes(in, "the head", window.len - rest.len, &text, err) ||
        !parse(text, kind, out, err)) {
        cc_http_head_drop(out);
        return false;
    }
    return true;
}

bool cc_http_head_read(cc_wire *wire, cc_http_kind kind, cc_deadline deadline, cc_http_head *out,
                       cc_error *err) {
    for (;;) {
        cc_bytes in = cc_wire_pending(wire);
        bool whole = false;
        if (!cc_http_head_take(&in, kind, out, &whole, err)) {
            return false;
        }
        if (whole) {
            cc_wire_consume(wire, cc_wire_pending(wire).len - in.len);
            return true;
        }
        if (wire->ended) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the connection closed before a whole head");
        }
        if (!cc_wire_fill(wire, deadline, err)) {
            return false;
        }
    }
}

const char *cc_http_phrase(unsigned status) {
    return status == 101  ? "Switching Protocols"
           : status < 300 ? "OK"
           : status < 400 ? "Redirect"
                          : "Error";
}

static bool format_first_line(const cc_http_head *head, cc_buffer *out, cc_error *err) {
    if (head->method == NULL) {
        return cc_buffer_printf(out, err, "HTTP/1.1 %u %s\r\n", head->status,
                                cc_http_phrase(head->status));
    }
    return cc_http_is_token(cc_bytes_of_text(head->method)) &&
                   is_target(cc_bytes_of_text(head->target))
               ? cc_buffer_printf(out, err, "%s %s HTTP/1.1\r\n", head->method, head->target)
               : MALFORMED(err, "the request's method or path cannot be sent");
}

bool cc_http_head_format(const cc_http_head *head, cc_buffer *out, cc_error *err) {
    if (!format_first_line(head, out, err)) {
        return false;
    }
    for (size_t i = 0; i < head->count; i++) {
        const cc_http_field *field = &head->fields[i];
        if (!cc_http_is_token(cc_bytes_of_text(field->name)) ||
            !cc_http_is_value(cc_bytes_of_text(field->value))) {
            return MALFORMED(err, "a header holds a character that cannot be sent");
        }
        if (!cc_buffer_printf(out, err, "%s: %s\r\n", field->name, field->value)) {
            return false;
        }
    }
    return cc_buffer_printf(out, err, "\r\n");
}

const char *cc_http_get(const cc_http_head *head, const char *name) {
    for (size_t i = 0; i < head->count; i++) {
        if (strcasecmp(head->fields[i].name, name) == 0) {
            return head->fields[i].value;
        }
    }
    return NULL;
}

size_t cc_http_count(const cc_http_head *head, const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++) {
        count += strcasecmp(head->fields[i].name, name) == 0;
    }
    return count;
}

static bool list_has(cc_bytes list, const char *token) {
    size_t len = strlen(token);
    while (list.len > 0) {
        cc_bytes item = cc_http_trim(cc_http_take_until(&list, ','));
        if (item.len == len && strncasecmp((const char *)item.data, token, len) == 0) {
            return true;
        }
    }
    return false;
}

bool cc_http_lists(const cc_http_head *head, const char *name, const char *token) {
    for (size_t i = 0; i < head->count; i++) {
        if (strcasecmp(head->fields[i].name, name) == 0 &&
            list_has(cc_bytes_of_text(head->fields[i].value), token)) {
            return true;
        }
    }
    return false;
}

void cc_http_remove(cc_http_head *head, const char *name) {
    size_t kept = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (strcasecmp(head->fields[i].name, name) != 0) {
            head->fields[kept++] = head->fields[i];
        }
    }
    head->count = kept;
}

bool cc_http_add(cc_http_head *head, const char *name, const char *value, cc_error *err) {
    if (head->count == CC_HTTP_FIELDS_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "an HTTP head has at most %d headers",
                       CC_HTTP_FIELDS_MAX);
    }
    head->fields[head->count++] = (cc_http_field){name, value};
    return true;
}

static bool is_hop_field(const cc_http_head *head, const char *name) {
    /* A peer must not remove where a message goes, or where it ends, by naming the field. */
    return !list_has(cc_bytes_of_text("Host,Content-Length"), name) &&
           (cc_http_lists(head, "Connection", name) ||
            list_has(cc_bytes_of_text("Connection,Expect,Keep-Alive,Proxy-Authenticate,"
                                      "Proxy-Authorization,Proxy-Connection,TE,Trailer,"
                                      "Transfer-Encoding,Upgrade"),
                     name));
}

void cc_http_remove_hop_fields(cc_http_head *head) {
    const cc_http_head before = *head;
    head->count = 0;
    for (size_t i = 0; i < before.count; i++) {
        if (!is_hop_field(&before, before.fields[i].name)) {
            head->fields[head->count++] = before.fields[i];
        }
    }
}

bool cc_http_has_type(const cc_http_head *head, const char *type) {
    const char *given = cc_http_get(head, "Content-Type") ?: "";
    return strcspn(given, "; \t") == strlen(type) && strncasecmp(given, type, strlen(type)) == 0;
}

bool cc_http_keeps_alive(const cc_http_head *head) {
    return !head->http_1_0 && !cc_http_lists(head, "Connection", "close");
}

bool cc_http_is_websocket(const cc_http_head *head) {
    return cc_http_lists(head, "Connection", "upgrade") &&
           cc_http_lists(head, "Upgrade", "websocket");
}
