/* Small questions about JSON values, any of which may be NULL. */
#ifndef CC_BROKER_SECRETS_VALUES_H
#define CC_BROKER_SECRETS_VALUES_H

#include <string.h>

#include "common/json_match.h"

#define CC_ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static inline const char *cc_member_text(const json_t *object, const char *key,
                                         const char *otherwise) {
    return json_string_value(json_object_get(object, key)) ?: otherwise;
}

static inline bool cc_member_is_true(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

/* Takes `value`. */
CC_MUST_USE static inline bool cc_member_set(json_t *object, const char *key, json_t *value,
                                             cc_error *err) {
    return json_object_set_new(object, key, value) == 0 || CC_FAIL_MEMORY(err);
}

/* Takes `value`. */
CC_MUST_USE static inline bool cc_list_add(json_t *list, json_t *value, cc_error *err) {
    return json_array_append_new(list, value) == 0 || CC_FAIL_MEMORY(err);
}

static inline bool cc_list_has(const json_t *list, const char *text) {
    for (size_t i = 0; text != NULL && i < json_array_size(list); i++) {
        if (cc_json_is(json_array_get(list, i), text)) {
            return true;
        }
    }
    return false;
}

/* Whether it is an array of 1 to `max` strings, none of them empty. */
static inline bool cc_is_text_list(const json_t *list, size_t max) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_string_length(json_array_get(list, i)) == 0) {
            return false;
        }
    }
    return json_array_size(list) > 0 && json_array_size(list) <= max;
}

/* Whether it is 1 to `max` characters of `allowed`. */
static inline bool cc_is_word(const char *text, const char *allowed, size_t max) {
    size_t len = text == NULL ? 0 : strlen(text);
    return len > 0 && len <= max && strspn(text, allowed) == len;
}

#endif
