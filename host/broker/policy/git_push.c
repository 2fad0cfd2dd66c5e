#include "host/broker/policy/git_push.h"

#include <string.h>

#include "common/text.h"

#define LENGTH_DIGITS 4
#define LINES_MAX 20000
#define SHA1_DIGITS 40
#define SHA256_DIGITS 64

static bool take_object_id(cc_bytes *line, cc_bytes *id, cc_error *err) {
    size_t len = 0;
    while (len < line->len && line->data[len] != '\0' &&
           strchr("0123456789abcdef", line->data[len]) != NULL) {
        len++;
    }
    return (len == SHA1_DIGITS || len == SHA256_DIGITS) && cc_read_bytes(line, "id", len, id, err);
}

/* A subset of git-check-ref-format(1): no server could take such a name for another. */
static bool is_plain_ref(const char *name) {
    return strncmp(name, "refs/", 5) == 0 && strstr(name, "..") == NULL &&
           strstr(name, "//") == NULL && strstr(name, "/.") == NULL && strstr(name, "@{") == NULL &&
           strpbrk(name, " ~^:?*[\\%") == NULL;
}

static cc_bytes without_line_feed(cc_bytes line) {
    line.len -= line.len > 0 && line.data[line.len - 1] == '\n';
    return line;
}

static bool is_zero(cc_bytes id) {
    return id.data[0] == '0' && memcmp(id.data, id.data + 1, id.len - 1) == 0;
}

static bool read_command(cc_bytes line, json_t *updates, cc_error *err) {
    const cc_bytes space = cc_bytes_of_text(" ");
    const uint8_t *capabilities = memchr(line.data, '\0', line.len);
    line.len = capabilities == NULL ? line.len : (size_t)(capabilities - line.data);
    line = without_line_feed(line);
    cc_bytes from;
    cc_bytes to;
    if (cc_bytes_take_prefix(&line, cc_bytes_of_text("shallow "))) {
        return take_object_id(&line, &from, err) && line.len == 0;
    }
    if (!take_object_id(&line, &from, err) || !cc_bytes_take_prefix(&line, space) ||
        !take_object_id(&line, &to, err) || !cc_bytes_take_prefix(&line, space) ||
        !cc_text_is_printable(line)) {
        return false;
    }
    CC_AUTO(json_t) *update = json_pack("{ss% ss ss% ss%}", "ref", line.data, line.len, "change",
                                        is_zero(to)     ? "delete"
                                        : is_zero(from) ? "create"
                                                        : "update",
                                        "from", from.data, from.len, "to", to.data, to.len);
    return update != NULL && is_plain_ref(cc_json_text(update, "ref")) &&
           json_array_append(updates, update) == 0;
}

static bool read_option(cc_bytes line, json_t *options, cc_error *err) {
    (void)err;
    line = without_line_feed(line);
    return memchr(line.data, '\0', line.len) == NULL &&
           json_array_append_new(options, json_stringn((const char *)line.data, line.len)) == 0;
}

/* Reads lines up to a flush packet. *out is NULL if `in` ends before that. */
static bool read_lines(cc_bytes *in, bool (*read_line)(cc_bytes, json_t *, cc_error *),
                       json_t **out, cc_error *err) {
    CC_AUTO(json_t) *found = json_array();
    *out = NULL;
    for (cc_bytes digits; cc_read_bytes(in, "length", LENGTH_DIGITS, &digits, err);) {
        CC_AUTO(cc_buffer) number = {0};
        if (!cc_hex_decode(digits, "the length of a line of the push", &number, err)) {
            return false;
        }
        size_t len = (size_t)number.data[0] << 8 | number.data[1];
        if (len == 0) {
            *out = CC_MOVE(found);
            return *out != NULL || CC_FAIL_MEMORY(err);
        }
        cc_bytes line;
        if (len > LENGTH_DIGITS && !cc_read_bytes(in, "line", len - LENGTH_DIGITS, &line, err)) {
            break;
        }
        if (json_array_size(found) == LINES_MAX) {
            return CC_FAIL(err, CC_ERR_LIMIT, "the push has more than %d refs or options",
                           LINES_MAX);
        }
        if (len <= LENGTH_DIGITS || !read_line(line, found, err)) {
            return CC_FAIL(err, CC_ERR_MALFORMED,
                           "the push is not a plain list of refs with ASCII names (signed pushes "
                           "are refused)");
        }
    }
    return true;
}

bool cc_git_push_refs(cc_bytes start, json_t **refs, cc_error *err) {
    if (!read_lines(&start, read_command, refs, err)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(*refs); i++) {
        (void)json_array_set(*refs, i, json_object_get(json_array_get(*refs, i), "ref"));
    }
    return true;
}

bool cc_git_push_describe(cc_bytes request, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *updates = NULL;
    CC_AUTO(json_t) *options = NULL;
    if (!read_lines(&request, read_command, &updates, err)) {
        return false;
    }
    bool has_options = updates != NULL && request.len > 0 &&
                       !cc_bytes_start_with(request, cc_bytes_of_text("PACK"));
    if (has_options && !read_lines(&request, read_option, &options, err)) {
        return false;
    }
    return updates == NULL || (has_options && options == NULL)
               ? CC_FAIL(err, CC_ERR_MALFORMED, "the push ends before it says what it changes")
               : cc_json_pack(out, err, "{sO sO*}", "refs", updates, "options", options);
}
