#include "host/broker/secrets/scrub.h"

#include <sys/param.h>

#include "host/broker/secrets/aws_key.h"

static bool learn(json_t *known, const char *name, const char *value, cc_error *err) {
    return value == NULL || value[0] == '\0' || cc_member_set(known, value, json_string(name), err);
}

/* AWS credentials travel in parts. The access key only names them. */
static bool learn_each(json_t *known, const cc_stored *record, const json_t *list, cc_error *err) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *value = cc_json_text(json_array_get(list, i), "value");
        CC_AUTO(cc_aws_key) key = {0};
        cc_error ignored;
        bool in_parts =
            cc_stored_setting(record, "sigv4") != NULL && cc_aws_key_parse(value, &key, &ignored);
        if (!learn(known, record->name, in_parts ? key.parts.secret_key : value, err) ||
            (in_parts && !learn(known, record->name, key.parts.session_token, err))) {
            return false;
        }
    }
    return true;
}

bool cc_scrub_learn(json_t *known, const cc_stored *record, const json_t *grant, cc_error *err) {
    return learn_each(known, record, json_object_get(record->body, "versions"), err) &&
           learn_each(known, record, json_object_get(grant, "leases"), err);
}

/* Sets names[i] for each of the first `shown` bytes of `text` that is part of `value`. */
static void mark(const char *text, size_t shown, const char *value, const char *name,
                 const char **names) {
    size_t len = strlen(value);
    const char *end = text + strnlen(text, shown + len - 1);
    size_t marked = 0;
    for (const char *at = text;
         marked < shown && (at = memmem(at, (size_t)(end - at), value, len)) != NULL; at++) {
        size_t start = (size_t)(at - text);
        for (marked = MAX(marked, start); marked < MIN(start + len, shown); marked++) {
            names[marked] = name;
        }
    }
}

bool cc_scrub(json_t *known, const char *text, cc_buffer *out, bool *redacted, cc_error *err) {
    size_t len = strnlen(text, CC_SCRUB_MAX);
    CC_AUTO_FREE const char **names = calloc(len + 1, sizeof *names);
    if (names == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    const char *value = NULL;
    json_t *name = NULL;
    json_object_foreach (known, value, name) {
        mark(text, len, value, json_string_value(name), names);
    }
    for (size_t start = 0, end = 0; start < len; start = end) {
        bool hidden = names[start] != NULL;
        while (end < len && (names[end] != NULL) == hidden) {
            end++;
        }
        *redacted |= hidden;
        if (!(hidden ? cc_buffer_printf(out, err, "[secret %s]", names[start])
                     : cc_buffer_append(out, (cc_bytes){(const uint8_t *)text + start, end - start},
                                        err))) {
            return false;
        }
    }
    return true;
}
