#include "host/broker/policy/lists.h"

bool cc_list_read(json_t *written, const char *what, cc_item_reader *read, json_t **out,
                  cc_error *err) {
    if (!json_is_array(written) || json_array_size(written) > CC_POLICY_LIST_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s must be an array of at most %d items", what,
                       CC_POLICY_LIST_MAX);
    }
    CC_AUTO(json_t) *list = json_array();
    for (size_t i = 0; i < json_array_size(written); i++) {
        json_t *item = NULL;
        if (!read(json_array_get(written, i), &item, err)) {
            return CC_FAIL_CONTEXT(err, "%s[%zu]", what, i);
        }
        if (json_array_append_new(list, item) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    *out = CC_MOVE(list);
    return true;
}

bool cc_list_copy(const json_t *from, const char *key, cc_item_reader *read, json_t *to,
                  cc_error *err) {
    json_t *written = json_object_get(from, key);
    json_t *list = NULL;
    return written == NULL || (cc_list_read(written, key, read, &list, err) &&
                               (json_object_set_new(to, key, list) == 0 || CC_FAIL_MEMORY(err)));
}

bool cc_lists_check_filled(json_t *object, cc_error *err) {
    const char *key = NULL;
    json_t *list = NULL;
    json_object_foreach (object, key, list) {
        if (json_is_array(list) && json_array_size(list) == 0) {
            return CC_FAIL(err, CC_ERR_USAGE, "%s is empty: list some, or leave it out", key);
        }
    }
    return true;
}

bool cc_item_text(const json_t *written, const char **out, cc_error *err) {
    *out = json_string_value(written);
    return *out != NULL || CC_FAIL(err, CC_ERR_USAGE, "it must be a string");
}

bool cc_list_holds(const json_t *list, const json_t *item) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_equal(json_array_get(list, i), item)) {
            return true;
        }
    }
    return false;
}
