#ifndef CC_TESTS_UNIT_JSON_TEXT_H
#define CC_TESTS_UNIT_JSON_TEXT_H

#include "common/json.h"
#include "tests/unit/unit.h"

/* JSON with ' for ". */
static inline json_t *json_of(const char *text) {
    CC_AUTO_FREE char *copy = strdup(text);
    assert_non_null(copy);
    for (char *quote = copy; (quote = strchr(quote, '\'')) != NULL;) {
        *quote = '"';
    }
    json_t *json = json_loads(copy, JSON_DECODE_ANY, NULL);
    if (json == NULL) {
        FAIL_TEST("not JSON: %s\n", text);
    }
    return json;
}

#endif
