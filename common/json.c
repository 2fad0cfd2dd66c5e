#include "common/json.h"

#include <malloc.h>
#include <stdarg.h>
#include <string.h>

#include "common/text.h"

#define UNKNOWN_MEMBERS " object item(s) left unpacked: " /* jansson's words for them. */

/* jansson allows 2048 levels and any number of values, each costing many times its text. */
static bool check_shape(cc_bytes text, const char *what, cc_error *err) {
    size_t depth = 0;
    size_t values = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        if (byte == '"') {
            quoted = !quoted;
        } else if (quoted) {
            i += byte == '\\';
        } else if (byte == '[' || byte == '{') {
            values++;
            if (++depth > CC_JSON_MAX_DEPTH) {
                return CC_FAIL(err, CC_ERR_MALFORMED, "%s is nested more than %d levels deep", what,
                               CC_JSON_MAX_DEPTH);
            }
        } else if ((byte == ']' || byte == '}') && depth > 0) {
            depth--;
        } else if (byte == ',') {
            values++;
        }
    }
    return values <= CC_JSON_MAX_VALUES ||
           CC_FAIL(err, CC_ERR_MALFORMED, "%s has more than %d values", what, CC_JSON_MAX_VALUES);
}

bool cc_json_parse(cc_bytes text, const char *what, json_t **out, cc_error *err) {
    text = cc_text_skip_bom(text);
    if (text.len == 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is empty, expected JSON", what);
    }
    if (cc_bytes_start_with(text, cc_bytes_of_text("\xFF\xFE")) ||
        cc_bytes_start_with(text, cc_bytes_of_text("\xFE\xFF"))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is UTF-16; save it as UTF-8", what);
    }
    if (memchr(text.data, 0, text.len) != NULL) { /* jansson 2.14 skips one after a number. */
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is not valid JSON: it holds a NUL byte", what);
    }
    if (!check_shape(text, what, err)) {
        return false;
    }
    json_error_t cause;
    json_t *value = json_loadb((const char *)text.data, text.len, JSON_REJECT_DUPLICATES, &cause);
    if (value == NULL) {
        char *quote = strstr(cause.text, " near '"); /* The input may be a secret. */
        if (quote != NULL) {
            *quote = '\0';
        }
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is not valid JSON: line %d, column %d: %s", what,
                       cause.line, cause.column, cause.text);
    }
    *out = value;
    return true;
}

/* jansson says only at which character of the format, from 1, a value had the wrong type. This
 * follows the format and its arguments, which are all pointers, to the member that is there. */
static const char *member_at(const char *format, size_t position, va_list args) {
    struct {
        const char *member;
        bool is_object, wants_key;
    } levels[CC_JSON_MAX_DEPTH] = {0};
    size_t depth = 0;
    for (size_t i = 0; i + 1 < position && format[i] != '\0' && depth + 1 < CC_COUNT(levels); i++) {
        char token = format[i];
        if (token == 's' && levels[depth].wants_key) {
            levels[depth].member = va_arg(args, const char *);
            levels[depth].wants_key = false;
        } else if (token == '{' || token == '[') {
            depth++;
            levels[depth].member = levels[depth - 1].member;
            levels[depth].is_object = levels[depth].wants_key = token == '{';
        } else if (strchr("s%biIfFoO", token) != NULL) {
            (void)va_arg(args, void *);
            levels[depth].wants_key = levels[depth].is_object;
        } else if (strchr("n]}", token) != NULL) {
            depth -= token != 'n' && depth > 0;
            levels[depth].wants_key = levels[depth].is_object;
        }
    }
    return levels[depth].member;
}

bool cc_json_unpack(json_t *value, const char *what, cc_error *err, const char *format, ...) {
    json_error_t cause;
    va_list args;
    va_start(args, format);
    int status = json_vunpack_ex(value, &cause, 0, format, args);
    va_end(args);
    if (status == 0) {
        return true;
    }
    const char *member = NULL;
    if (json_error_code(&cause) == json_error_wrong_type) {
        va_start(args, format);
        member = member_at(format, (size_t)cause.position, args);
        va_end(args);
    }
    if (member != NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s: \"%s\": %s", what, member, cause.text);
    }
    const char *unknown = strstr(cause.text, UNKNOWN_MEMBERS);
    if (unknown != NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s: unknown member: %s", what,
                       unknown + strlen(UNKNOWN_MEMBERS));
    }
    return CC_FAIL(err, CC_ERR_MALFORMED, "%s: %s", what, cause.text);
}

bool cc_json_pack(json_t **out, cc_error *err, const char *format, ...) {
    json_error_t cause;
    va_list args;
    va_start(args, format);
    json_t *value = json_vpack_ex(&cause, 0, format, args);
    va_end(args);
    if (value == NULL) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "cannot build JSON: %s", cause.text);
    }
    *out = value;
    return true;
}

static int append_piece(const char *piece, size_t len, void *buffer) {
    cc_error ignored;
    return cc_buffer_append(buffer, (cc_bytes){(const uint8_t *)piece, len}, &ignored) ? 0 : -1;
}

bool cc_json_dump(const json_t *value, size_t flags, cc_buffer *out, cc_error *err) {
    return json_dump_callback(value, append_piece, out, flags) == 0 ||
           CC_FAIL(err, CC_ERR_INTERNAL, "cannot write JSON");
}

const char *cc_json_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text == NULL ? "" : text;
}

json_int_t cc_json_integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

json_t *cc_json_hex(cc_bytes bytes) {
    char *text = malloc(CC_HEX_SIZE(bytes.len));
    json_t *string = text == NULL ? NULL : json_string_nocheck(cc_hex_encode(bytes, text));
    free(text);
    return string;
}

static void wipe_and_free(void *memory) {
    if (memory != NULL) {
        explicit_bzero(memory, malloc_usable_size(memory));
        free(memory);
    }
}

void cc_json_wipe_on_free(void) {
    json_set_alloc_funcs(malloc, wipe_and_free);
}
