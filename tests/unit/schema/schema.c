/* The JSON Schema subset. */
#include "host/broker/tools/schema.h"
#include "tests/unit/json_text.h"

/* It takes `value`. */
static bool validate(const char *text, json_t *value, cc_error *err) {
    CC_AUTO(json_t) *owned = value;
    CC_AUTO(json_t) *document = json_of(text);
    CC_AUTO(cc_schema) *schema = NULL;
    return cc_schema_compile(document, &schema, err) && cc_schema_validate(schema, owned, err);
}

/* A schema, values that fit it, and values that do not. */
static const char *const cases[][3] = {
    {"{'type': 'integer'}", "[1, 1.0, 1e30]", "[1.5, '1', null, true]"},
    {"{'type': ['string', 'null']}", "['', null]", "[0, [], {}]"},
    {"{'type': 'boolean', 'nullable': true}", "[false, null]", "[0]"},
    {"{'const': {'a': [1]}}", "[{'a': [1.0]}]", "[{'a': [1], 'b': 1}, {'b': [1]}, {'a': []}, []]"},
    {"{'enum': [9007199254740993, false]}", "[9007199254740993, false]", "[9007199254740992, 0]"},
    {"{'minimum': 1, 'exclusiveMaximum': 3}", "[1, 2.9, 'x']", "[0.9, 3]"},
    {"{'minimum': 1, 'exclusiveMinimum': true, 'maximum': 3}", "[3]", "[1, 4]"},
    {"{'multipleOf': 0.1}", "[0.3, 4, 0, -19.9]", "[0.35]"},
    {"{'multipleOf': 2}", "[-4, 4.0]", "[3, 9007199254740993]"},
    {"{'minLength': 2, 'maxLength': 2}", "['\\u00e9\\ud83d\\ude00']", "['\\u00e9', 'abc']"},
    {"{'pattern': '^\\\\d\\\\u00e9.[^]$'}", "['1\\u00e9\\u00e9\\n']", "['1\\u00e9ab\\n', '']"},
    {"{'pattern': '(?<!a)b'}", "['xby', 1]", "['ab']"},
    {"{'items': {'type': 'null'}, 'maxItems': 1}", "[[], [null]]", "[[1], [null, null]]"},
    {"{'prefixItems': [{'const': 1}], 'items': false, 'minItems': 1}", "[[1]]",
     "[[], [2], [1, 1]]"},
    {"{'items': [{'const': 1}], 'additionalItems': {'const': 2}}", "[[1, 2]]", "[[2], [1, 1]]"},
    {"{'uniqueItems': true}", "[[1, '1', true]]", "[[1, 2, 1.0], [{'a': 1}, {'a': 1}]]"},
    {"{'contains': {'const': 1}, 'maxContains': 1}", "[[2, 1]]", "[[], [1, 1]]"},
    {"{'properties': {'a': {'const': 1}}, 'patternProperties': {'^x': {'const': 2}},"
     " 'additionalProperties': false, 'required': ['a']}",
     "[{'a': 1, 'xy': 2}, 5]", "[{}, {'a': 2}, {'a': 1, 'x': 1}, {'a': 1, 'b': 2}]"},
    {"{'propertyNames': {'maxLength': 1}, 'minProperties': 1, 'maxProperties': 1}", "[{'a': 1}]",
     "[{'ab': 1}, {}, {'a': 1, 'b': 1}]"},
    {"{'dependentRequired': {'a': ['b']}, 'dependentSchemas': {'c': false}}",
     "[{}, {'a': 1, 'b': 1}]", "[{'a': 1}, {'c': 1}]"},
    {"{'allOf': [{'minimum': 1}, {'maximum': 2}], 'not': {'const': 2}}", "[1]", "[0, 2, 3]"},
    {"{'anyOf': [{'minimum': 5}, {'maximum': 1}]}", "[0, 6]", "[3]"},
    {"{'oneOf': [{'minimum': 1}, {'maximum': 5}]}", "[0, 6]", "[3]"},
    {"{'if': {'minimum': 5}, 'then': {'const': 6}, 'else': {'const': 1}}", "[6, 1]", "[7, 2]"},
    {"{'$defs': {'a/b~ c': {'const': 1}}, '$ref': '#/$defs/a~1b~0%20c'}", "[1]", "[2]"},
    {"{'type': 'array', 'items': {'$ref': '#'}}", "[[[], [[]]]]", "[[[[1]]]]"},
    {"{'prefixItems': [{'const': 1}, {'$ref': '#/prefixItems/0'}]}", "[[1, 1]]", "[[1, 2]]"},
    {"{'format': 'email', 'x-a': {'b': 1}, 'default': {'c': 1}, 'properties': {'$id': true}}",
     "['no']", "[]"},
};

static void each_keyword_decides(void **state) {
    (void)state;
    cc_error err = {0};
    for (size_t i = 0; i < CC_COUNT(cases); i++) {
        for (size_t column = 1; column <= 2; column++) {
            CC_AUTO(json_t) *values = json_of(cases[i][column]);
            for (size_t j = 0; j < json_array_size(values); j++) {
                bool fits = validate(cases[i][0], json_incref(json_array_get(values, j)), &err);
                if (fits != (column == 1) || (!fits && strncmp(err.message, "arguments", 9) != 0)) {
                    FAIL_TEST("%s, value %zu of %s: %s\n", cases[i][0], j, cases[i][column],
                              err.message);
                }
            }
        }
    }
}

static void a_misfit_names_its_place_and_not_its_value(void **state) {
    (void)state;
    cc_error err;
    const char *schema = "{'properties': {'edits': {'items': {'required': ['old'], 'properties':"
                         " {'old': {'anyOf': [{'type': 'number'}]}}}}}}";
    ASSERT_FAILS(validate(schema, json_of("{'edits': [{'old': 1}, {}]}"), &err), CC_ERR_USAGE,
                 "arguments.edits[1] lacks the member old");
    assert_false(validate(schema, json_of("{'edits': [{'old': 'canary'}]}"), &err));
    assert_string_equal(err.message, "arguments.edits[0].old does not meet the schema's "
                                     "\"anyOf\": [{\"type\": \"number\"}]");
}

static void what_is_outside_the_subset_is_refused(void **state) {
    (void)state;
    cc_error err;
    static const char *const refused[][2] = {
        {"{'properties': {'a': {'unevaluatedItems': false}}}", "#/properties/a/unevaluatedItems"},
        {"{'$ref': 'other.json#/a'}", "into the schema itself"},
        {"{'$ref': '#anchor'}", "into the schema itself"},
        {"{'$ref': '#/$defs/a'}", "nothing at"},
        {"{'$ref': '#/default', 'default': {'$dynamicRef': '#a'}}", "not supported"},
        {"{'not': {'$id': 'a'}}", "only at the top"},
        {"{'type': 'any'}", "such a value"},
        {"{'required': true}", "such a value"},
        {"{'multipleOf': 0}", "such a value"},
        {"{'anyOf': [1]}", "#/anyOf/0: expected an object"},
        {"{'patternProperties': {'(': true}}", "pattern is wrong"},
    };
    for (size_t i = 0; i < CC_COUNT(refused); i++) {
        ASSERT_FAILS(validate(refused[i][0], json_null(), &err), CC_ERR_USAGE, refused[i][1]);
    }
}

static void giving_up_is_never_a_pass(void **state) {
    (void)state;
    cc_error err;
    static char text[1 << 18];
    memset(text, 'a', sizeof text - 1);
    static const char *const endless[] = {
        "{'not': {'$ref': '#'}}",
        "{'anyOf': [{'$ref': '#'}, true]}",
        "{'not': {'pattern': '[a-z]*[0-9]'}}",
    };
    for (size_t i = 0; i < CC_COUNT(endless); i++) {
        ASSERT_FAILS(validate(endless[i], json_string(text), &err), CC_ERR_LIMIT, "500 ms");
    }
    json_t *nested = json_null();
    for (int i = 0; i < 30; i++) {
        nested = json_pack("[o]", nested);
    }
    ASSERT_FAILS(validate("{'items': {'allOf': [{'$ref': '#'}, {'$ref': '#'}]}}", nested, &err),
                 CC_ERR_LIMIT, "500 ms");
}

/* Each spelling of the pointer is another $ref. Were its target walked for each, the subschemas
 * would pass their limit; and were that large instead, compiling would take minutes. */
static void a_schema_with_many_references_to_it_is_compiled_once(void **state) {
    (void)state;
    cc_error err;
    json_t *references = json_array();
    for (unsigned spelling = 0; spelling < 4096; spelling++) {
        CC_AUTO(cc_buffer) pointer = {0};
        assert_true(cc_buffer_printf(&pointer, &err, "#/$defs/"));
        for (unsigned bit = 0; bit < 12; bit++) {
            assert_true(
                cc_buffer_printf(&pointer, &err, "%s", (spelling >> bit & 1) != 0 ? "%61" : "a"));
        }
        json_array_append_new(references, json_pack("{s:s}", "$ref", cc_buffer_text(&pointer)));
    }
    CC_AUTO(json_t) *document =
        json_pack("{s:o, s:{s:{s:{}}}}", "allOf", references, "$defs", "aaaaaaaaaaaa", "not");
    CC_AUTO(cc_schema) *schema = NULL;
    assert_true(cc_schema_compile(document, &schema, &err));
    ASSERT_FAILS(cc_schema_validate(schema, json_null(), &err), CC_ERR_USAGE, "\"not\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_keyword_decides),
        cmocka_unit_test(a_misfit_names_its_place_and_not_its_value),
        cmocka_unit_test(what_is_outside_the_subset_is_refused),
        cmocka_unit_test(giving_up_is_never_a_pass),
        cmocka_unit_test(a_schema_with_many_references_to_it_is_compiled_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
