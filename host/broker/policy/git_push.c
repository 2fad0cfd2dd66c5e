#include "host/broker/policy/git_push.h"

#include <string.h>

#include "common/text.h"

#define LENGTH_DIGITS 4
#define SHA1_DIGITS 40
#define SHA256_DIGITS 64

static bool take_object_id(cc_bytes *line, cc_error *err) {
    size_t len = 0;
    while (len < line->len && line->data[len] != '\0' &&
           strchr("0123456789abcdef", line->data[len]) != NULL) {
        len++;
    }
    return (len == SHA1_DIGITS || len == SHA256_DIGITS) && cc_read_skip(line, "id", len, err);
}

/* A subset of git-check-ref-format(1): no server could take such a name for another. */
static bool is_plain_ref(const char *name) {
    return strncmp(name, "refs/", 5) == 0 && strstr(name, "..") == NULL &&
           strstr(name, "//") == NULL && strstr(name, "/.") == NULL && strstr(name, "@{") == NULL &&
           strpbrk(name, " ~^:?*[\\%") == NULL;
}

static bool read_command(cc_bytes line, json_t *refs, cc_error *err) {
    const cc_bytes space = cc_bytes_of_text(" ");
    const uint8_t *capabilities = memchr(line.data, '\0', line.len);
    line.len = capabilities == NULL ? line.len : (size_t)(capabilities - line.data);
    line.len -= line.len > 0 && line.data[line.len - 1] == '\n';
    if (cc_bytes_take_prefix(&line, cc_bytes_of_text("shallow "))) {
        return take_object_id(&line, err) && line.len == 0;
    }
    if (!take_object_id(&line, err) || !cc_bytes_take_prefix(&line, space) ||
        !take_object_id(&line, err) || !cc_bytes_take_prefix(&line, space) ||
        !cc_text_is_printable(line)) {
        return false;
    }
    CC_AUTO(json_t) *name = json_stringn((const char *)line.data, line.len);
    return name != NULL && is_plain_ref(json_string_value(name)) &&
           json_array_append(refs, name) == 0;
}

bool cc_git_push_refs(cc_bytes start, json_t **refs, cc_error *err) {
    CC_AUTO(json_t) *found = json_array();
    *refs = NULL;
    for (cc_bytes digits; cc_read_bytes(&start, "length", LENGTH_DIGITS, &digits, err);) {
        CC_AUTO(cc_buffer) number = {0};
        if (!cc_hex_decode(digits, "the length of a line of the push", &number, err)) {
            return false;
        }
        size_t len = (size_t)number.data[0] << 8 | number.data[1];
        if (len == 0) {
            *refs = CC_MOVE(found);
            return *refs != NULL || CC_FAIL_MEMORY(err);
        }
        cc_bytes line;
        if (len > LENGTH_DIGITS &&
            !cc_read_bytes(&start, "line", len - LENGTH_DIGITS, &line, err)) {
            break;
        }
        if (len <= LENGTH_DIGITS || !read_command(line, found, err)) {
            return CC_FAIL(err, CC_ERR_MALFORMED,
                           "the push is not a plain list of refs with ASCII names (signed pushes "
                           "are refused)");
        }
    }
    return true;
}
