#include "attestation/core/settings.h"

#include <string.h>

#include "common/clock.h"
#include "common/text.h"

static bool check_key(const char *key, const cc_setting *table, cc_error *err) {
    for (const cc_setting *setting = table; setting->key != NULL; setting++) {
        if (strcmp(setting->key, key) == 0) {
            return true;
        }
    }
    cc_error_set(err, CC_ERR_USAGE, "unknown key '%.64s'; expected comment", key);
    for (const cc_setting *setting = table; setting->key != NULL; setting++) {
        cc_error_set(err, CC_ERR_USAGE, "%s, %s", err->message, setting->key);
    }
    return false;
}

bool cc_settings_read(void *target, json_t *object, const cc_setting *table, cc_error *err) {
    if (!json_is_object(object)) {
        return CC_FAIL(err, CC_ERR_USAGE, "expected an object");
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (object, key, value) {
        if (strcmp(key, "comment") != 0 && !check_key(key, table, err)) {
            return false;
        }
    }
    for (const cc_setting *setting = table; setting->key != NULL; setting++) {
        value = json_object_get(object, setting->key);
        if (value == NULL && setting->required) {
            return CC_FAIL(err, CC_ERR_USAGE, "the key '%s' is missing", setting->key);
        }
        if (value != NULL && !setting->read(target, value, err)) {
            return CC_FAIL_CONTEXT(err, "%s", setting->key);
        }
    }
    return true;
}

bool cc_setting_each(void *target, json_t *value, cc_setting_reader *read, cc_error *err) {
    if (!json_is_array(value)) {
        return read(target, value, err);
    }
    /* Whether that meant "nothing" or "anything", guessing wrong would be costly. */
    if (json_array_size(value) == 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "the list is empty; add a value or leave the key out");
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!read(target, json_array_get(value, i), err)) {
            return CC_FAIL_CONTEXT(err, "item %zu", i + 1);
        }
    }
    return true;
}

bool cc_setting_bool(const json_t *value, bool *out, cc_error *err) {
    *out = json_is_true(value);
    return json_is_boolean(value) || CC_FAIL(err, CC_ERR_USAGE, "expected true or false");
}

bool cc_setting_number(const json_t *value, uint32_t max, uint32_t *out, cc_error *err) {
    json_int_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    if (number < 0 || number > max) {
        return CC_FAIL(err, CC_ERR_USAGE, "expected a whole number from 0 to %u", max);
    }
    *out = (uint32_t)number;
    return true;
}

static bool read_bit(void *bits, json_t *value, cc_error *err) {
    uint32_t bit = 0;
    if (!cc_setting_number(value, 63, &bit, err)) {
        return false;
    }
    *(uint64_t *)bits |= UINT64_C(1) << bit;
    return true;
}

bool cc_setting_bits(json_t *value, uint64_t *out, cc_error *err) {
    *out = 0;
    return cc_setting_each(out, value, read_bit, err);
}

bool cc_setting_string(const json_t *value, const char **out, cc_error *err) {
    *out = json_string_value(value);
    return *out != NULL || CC_FAIL(err, CC_ERR_USAGE, "expected a string");
}

bool cc_setting_text(const json_t *value, size_t size, char *out, cc_error *err) {
    size_t len = json_string_length(value);
    if (len == 0 || len >= size) {
        return CC_FAIL(err, CC_ERR_USAGE, "expected a string of 1 to %zu bytes", size - 1);
    }
    memcpy(out, json_string_value(value), len + 1);
    return true;
}

bool cc_setting_time(const json_t *value, time_t *out, cc_error *err) {
    const char *text = NULL;
    return cc_setting_string(value, &text, err) && cc_time_parse(text, "the time", out, err);
}

bool cc_setting_hex(const char *text, cc_buffer *out, cc_error *err) {
    const char *digits = strncasecmp(text, "0x", 2) == 0 ? text + 2 : text;
    if (!cc_hex_decode(cc_bytes_of_text(digits), "the value", out, err)) {
        err->code = err->code == CC_ERR_MALFORMED ? CC_ERR_USAGE : err->code;
        return false;
    }
    return true;
}
