/* Compiling: every schema that a check could reach is looked at here first. */
#include <string.h>

#include "common/json_match.h"
#include "common/text.h"
#include "host/broker/http/url.h"
#include "host/broker/tools/schema_keywords.h"

#define SCHEMAS_MAX 10000
#define PATTERN_MAX 4096
#define COMPILED_MAX ((size_t)1 << 20)

CC_DEFINE_DROP(pcre2_compile_context, pcre2_compile_context_free)

typedef struct {
    cc_schema *schema;
    json_t *queue; /* Each is [place, schema]. A queue, as a chain of $refs may be long. */
    json_t *seen;  /* The addresses of the objects in it. */
    size_t compiled_size;
} compiler;

void cc_schema_free(cc_schema *schema) {
    if (schema == NULL) {
        return;
    }
    for (size_t i = 0; i < CC_SCHEMA_PATTERNS_MAX; i++) {
        pcre2_code_free(schema->compiled[i]);
    }
    json_decref(schema->root);
    json_decref(schema->targets);
    json_decref(schema->patterns);
    free(schema);
}

/* `name` may be NULL. A place is only for messages, so it is cut short. Thousands of $refs can
 * lead to one large schema, which is looked at once. */
static bool enqueue(compiler *self, const char *place, const char *name, json_t *schema,
                    cc_error *err) {
    char text[200];
    if (json_is_object(schema)) {
        (void)snprintf(text, sizeof text, "%p", (void *)schema);
        if (json_object_get(self->seen, text) != NULL) {
            return true;
        }
        if (json_object_set_new(self->seen, text, json_true()) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    (void)snprintf(text, sizeof text, "%s%s%s", place, name == NULL ? "" : "/", name ?: "");
    cc_text_clean(text);
    if (json_array_size(self->queue) == SCHEMAS_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "it has more than %d subschemas", SCHEMAS_MAX);
    }
    return json_array_append_new(self->queue, json_pack("[s O]", text, schema)) == 0 ||
           CC_FAIL_MEMORY(err);
}

/* The options bring PCRE2 near to ECMA-262. The callouts let a check stop any match in time. */
static bool add_pattern(compiler *self, const char *text, cc_error *err) {
    size_t count = json_object_size(self->schema->patterns);
    if (json_object_get(self->schema->patterns, text) != NULL) {
        return true;
    }
    if (count == CC_SCHEMA_PATTERNS_MAX || strlen(text) > PATTERN_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "a schema has at most %d patterns of up to %d bytes",
                       CC_SCHEMA_PATTERNS_MAX, PATTERN_MAX);
    }
    CC_AUTO(pcre2_compile_context) *context = pcre2_compile_context_create(NULL);
    if (context == NULL ||
        json_object_set_new(self->schema->patterns, text, json_integer((json_int_t)count)) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    (void)pcre2_set_newline(context, PCRE2_NEWLINE_ANYCRLF);
    (void)pcre2_set_compile_extra_options(context, PCRE2_EXTRA_ALT_BSUX |
                                                       PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
    int cause = 0;
    size_t offset = 0;
    pcre2_code *code = self->schema->compiled[count] =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                      PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALLOW_EMPTY_CLASS |
                          PCRE2_MATCH_UNSET_BACKREF | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT,
                      &cause, &offset, context);
    if (code == NULL) {
        PCRE2_UCHAR message[128] = {0};
        (void)pcre2_get_error_message(cause, message, sizeof message);
        return CC_FAIL(err, CC_ERR_USAGE, "the pattern is wrong at byte %zu: %s", offset,
                       (const char *)message);
    }
    size_t size = 0;
    (void)pcre2_pattern_info(code, PCRE2_INFO_SIZE, &size);
    self->compiled_size += size;
    return self->compiled_size <= COMPILED_MAX ||
           CC_FAIL(err, CC_ERR_USAGE, "its patterns compile to over %zu bytes", COMPILED_MAX);
}

/* One token of a JSON Pointer (RFC 6901), which is unescaped in place. */
static json_t *follow(json_t *from, char *token) {
    char *to = token;
    for (const char *at = token; *at != '\0'; at++) {
        bool escaped = at[0] == '~' && (at[1] == '0' || at[1] == '1');
        *to++ = (char)(escaped && at[1] == '1' ? '/' : *at);
        at += escaped;
    }
    *to = '\0';
    uint64_t index = 0;
    cc_error ignored;
    return json_is_array(from) && cc_number_parse(token, "", 0, UINT32_MAX, &index, &ignored)
               ? json_array_get(from, index)
               : json_object_get(from, token);
}

static bool add_reference(compiler *self, const char *text, cc_error *err) {
    if (json_object_get(self->schema->targets, text) != NULL) {
        return true;
    }
    CC_AUTO(cc_buffer) pointer = {0};
    if ((strcmp(text, "#") != 0 && strncmp(text, "#/", 2) != 0) ||
        !cc_url_decode(cc_bytes_of_text(text), false, &pointer, err)) {
        return CC_FAIL(err, CC_ERR_USAGE, "only a pointer into the schema itself is followed");
    }
    json_t *target = self->schema->root;
    char *rest = (char *)pointer.data;
    (void)strsep(&rest, "/");
    while (target != NULL && rest != NULL) {
        target = follow(target, strsep(&rest, "/"));
    }
    if (target == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "there is nothing at %.100s", text);
    }
    return (json_object_set(self->schema->targets, text, target) == 0 || CC_FAIL_MEMORY(err)) &&
           enqueue(self, text, NULL, target, err);
}

static bool is_name(const json_t *value) {
    return json_is_string(value);
}

static bool is_type(const json_t *value) {
    static const char *const types[] = {"null",   "boolean", "object", "array",
                                        "number", "integer", "string"};
    for (size_t i = 0; i < CC_COUNT(types); i++) {
        if (cc_json_is(value, types[i])) {
            return true;
        }
    }
    return false;
}

static bool is_list_of(const json_t *value, bool (*is_item)(const json_t *)) {
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!is_item(json_array_get(value, i))) {
            return false;
        }
    }
    return json_is_array(value);
}

static bool is_names_by_name(json_t *value) {
    const char *name = NULL;
    json_t *names = NULL;
    json_object_foreach (value, name, names) {
        if (!is_list_of(names, is_name)) {
            return false;
        }
    }
    return json_is_object(value);
}

static bool has_shape(json_t *value, cc_keyword_shape shape) {
    switch (shape) {
    case CC_SHAPE_BOOLEAN:
        return json_is_boolean(value);
    case CC_SHAPE_NUMBER:
        return json_is_number(value);
    case CC_SHAPE_POSITIVE:
        return json_number_value(value) > 0;
    case CC_SHAPE_COUNT:
        return json_is_number(value) && json_number_value(value) >= 0;
    case CC_SHAPE_BOUND:
        return json_is_number(value) || json_is_boolean(value);
    case CC_SHAPE_ARRAY:
    case CC_SHAPE_SCHEMAS:
        return json_is_array(value);
    case CC_SHAPE_NAMES:
        return is_list_of(value, is_name);
    case CC_SHAPE_NAMES_BY_NAME:
        return is_names_by_name(value);
    case CC_SHAPE_TYPES:
        return is_type(value) || is_list_of(value, is_type);
    case CC_SHAPE_PATTERN:
    case CC_SHAPE_REFERENCE:
        return json_is_string(value);
    case CC_SHAPE_SCHEMAS_BY_NAME:
    case CC_SHAPE_SCHEMAS_BY_PATTERN:
        return json_is_object(value);
    default:
        return true;
    }
}

static bool enqueue_all(compiler *self, const char *place, json_t *schemas, bool by_pattern,
                        cc_error *err) {
    for (size_t i = 0; i < json_array_size(schemas); i++) {
        char index[24];
        (void)snprintf(index, sizeof index, "%zu", i);
        if (!enqueue(self, place, index, json_array_get(schemas, i), err)) {
            return false;
        }
    }
    const char *name = NULL;
    json_t *schema = NULL;
    json_object_foreach (schemas, name, schema) {
        if ((by_pattern && !add_pattern(self, name, err)) ||
            !enqueue(self, place, name, schema, err)) {
            return false;
        }
    }
    return true;
}

static bool compile_keyword(compiler *self, const char *place, const json_t *schema,
                            const char *name, json_t *value, cc_error *err) {
    cc_keyword_shape shape = CC_SHAPE_ANY;
    if (!cc_keyword_find(name, &shape)) {
        return CC_FAIL(err, CC_ERR_USAGE, "that keyword is not supported");
    }
    if (!has_shape(value, shape)) {
        return CC_FAIL(err, CC_ERR_USAGE, "that keyword cannot have such a value");
    }
    switch (shape) {
    case CC_SHAPE_PATTERN:
        return add_pattern(self, json_string_value(value), err);
    case CC_SHAPE_REFERENCE:
        return add_reference(self, json_string_value(value), err);
    case CC_SHAPE_ROOT_ONLY: /* Further in, it would change what a $ref means. */
        return schema == self->schema->root ||
               CC_FAIL(err, CC_ERR_USAGE, "that keyword is supported only at the top");
    case CC_SHAPE_SCHEMA:
    case CC_SHAPE_ITEMS:
        return shape == CC_SHAPE_ITEMS && json_is_array(value)
                   ? enqueue_all(self, place, value, false, err)
                   : enqueue(self, place, NULL, value, err);
    case CC_SHAPE_SCHEMAS:
    case CC_SHAPE_SCHEMAS_BY_NAME:
    case CC_SHAPE_SCHEMAS_BY_PATTERN:
        return enqueue_all(self, place, value, shape == CC_SHAPE_SCHEMAS_BY_PATTERN, err);
    default:
        return true;
    }
}

static bool compile_one(compiler *self, const char *place, json_t *schema, cc_error *err) {
    if (!json_is_object(schema) && !json_is_boolean(schema)) {
        return CC_FAIL(err, CC_ERR_USAGE, "the schema, at %s: expected an object, true or false",
                       place);
    }
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (schema, name, value) {
        char inner[256];
        (void)snprintf(inner, sizeof inner, "%s/%s", place, name);
        if (!compile_keyword(self, inner, schema, name, value, err)) {
            return CC_FAIL_CONTEXT(err, "the schema, at %s", inner);
        }
    }
    return true;
}

bool cc_schema_compile(json_t *document, cc_schema **out, cc_error *err) {
    if (document == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "the schema is missing");
    }
    CC_AUTO(cc_schema) *schema = calloc(1, sizeof *schema);
    CC_AUTO(json_t) *queue = json_array();
    CC_AUTO(json_t) *seen = json_object();
    if (schema == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    schema->root = json_incref(document);
    schema->targets = json_object();
    schema->patterns = json_object();
    compiler self = {schema, queue, seen, 0};
    bool compiled = enqueue(&self, "#", NULL, document, err);
    for (size_t i = 0; compiled && i < json_array_size(queue); i++) {
        const json_t *next = json_array_get(queue, i);
        compiled = compile_one(&self, json_string_value(json_array_get(next, 0)),
                               json_array_get(next, 1), err);
    }
    if (compiled) {
        *out = CC_MOVE(schema);
    }
    return compiled;
}
