#include "host/broker/policy/arguments.h"

#include <ctype.h>
#include <string.h>

#include "host/broker/policy/lists.h"

#define CONSTRAINTS_MAX 32
#define NAME_MAX_LEN 128
#define STEP_WORK 16

static bool is_plain_path(const char *path) {
    for (const char *at = path; *at != '\0'; at++) {
        if (iscntrl((unsigned char)*at) || *at == '\\' || strncasecmp(at, "%2e", 3) == 0 ||
            strncasecmp(at, "%2f", 3) == 0 || strncasecmp(at, "%5c", 3) == 0) {
            return false;
        }
    }
    return path[0] == '/';
}

bool cc_file_path_canonicalise(const char *path, cc_buffer *out, cc_error *err) {
    if (strlen(path) >= CC_FILE_PATH_MAX || !is_plain_path(path)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "a path is absolute and under %d bytes, with no control character, "
                       "backslash, %%2e, %%2f or %%5c",
                       CC_FILE_PATH_MAX);
    }
    CC_AUTO(cc_buffer) kept = {0};
    while (*(path += strspn(path, "/")) != '\0') {
        int len = (int)strcspn(path, "/");
        if (len == 2 && strncmp(path, "..", 2) == 0 && kept.len > 0) {
            const char *text = cc_buffer_text(&kept);
            cc_buffer_set_len(&kept, (size_t)(strrchr(text, '/') - text));
        } else if ((len > 2 || strncmp(path, "..", (size_t)len) != 0) &&
                   !cc_buffer_printf(&kept, err, "/%.*s", len, path)) {
            return false;
        }
        path += len;
    }
    return cc_buffer_printf(out, err, "%s", kept.len == 0 ? "/" : cc_buffer_text(&kept));
}

static bool same_byte(char a, char b, bool any_case) {
    return any_case ? tolower((unsigned char)a) == tolower((unsigned char)b) : a == b;
}

bool cc_wildcard_matches(const char *pattern, const char *text, bool any_case) {
    const char *after_star = NULL;
    const char *retry = NULL;
    while (*text != '\0') {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (same_byte(*pattern, *text, any_case)) {
            pattern++;
            text++;
        } else if (after_star != NULL) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static bool read_value(json_t *written, json_t **out, cc_error *err) {
    return json_is_string(written) || json_is_number(written) || json_is_boolean(written)
               ? cc_json_pack(out, err, "O", written)
               : CC_FAIL(err, CC_ERR_USAGE, "it must be a string, a number, true or false");
}

static bool read_pattern(json_t *written, json_t **out, cc_error *err) {
    const char *text = NULL;
    return cc_item_text(written, &text, err) && cc_json_pack(out, err, "s", text);
}

static bool read_root(json_t *written, json_t **out, cc_error *err) {
    const char *text = NULL;
    CC_AUTO(cc_buffer) root = {0};
    return cc_item_text(written, &text, err) && cc_file_path_canonicalise(text, &root, err) &&
           (strchr(text, '*') == NULL ||
            CC_FAIL(err, CC_ERR_USAGE, "a root covers all below it, and has no *")) &&
           cc_json_pack(out, err, "s", cc_buffer_text(&root));
}

static bool read_constraint(json_t *written, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *constraint = NULL;
    json_t *list = NULL;
    double bound = 0;
    int optional = 0;
    if (!cc_json_unpack(written, "the constraint", err, "{s?o, s?o, s?o, s?F, s?F, s?b !}",
                        "one_of", &list, "like", &list, "under", &list, "min", &bound, "max",
                        &bound, "optional", &optional) ||
        !cc_json_pack(&constraint, err, "{s:O*, s:O*}", "min", json_object_get(written, "min"),
                      "max", json_object_get(written, "max")) ||
        !cc_list_copy(written, "one_of", read_value, constraint, err) ||
        !cc_list_copy(written, "like", read_pattern, constraint, err) ||
        !cc_list_copy(written, "under", read_root, constraint, err) ||
        !cc_lists_check_filled(constraint, err)) {
        return false;
    }
    if (json_object_size(constraint) == 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "a constraint needs one_of, like, under, min or max");
    }
    if (optional && json_object_set_new(constraint, "optional", json_true()) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    *out = CC_MOVE(constraint);
    return true;
}

bool cc_constraints_read(json_t *written, json_t **out, cc_error *err) {
    if (json_object_size(written) == 0 || json_object_size(written) > CONSTRAINTS_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "arguments must be an object with 1 to %d members",
                       CONSTRAINTS_MAX);
    }
    CC_AUTO(json_t) *constraints = json_object();
    const char *name = NULL;
    json_t *each = NULL;
    json_object_foreach (written, name, each) {
        json_t *constraint = NULL;
        if (strlen(name) > NAME_MAX_LEN) {
            return CC_FAIL(err, CC_ERR_USAGE, "an argument's name has at most %d bytes",
                           NAME_MAX_LEN);
        }
        if (!read_constraint(each, &constraint, err)) {
            return CC_FAIL_CONTEXT(err, "arguments: %s", name);
        }
        if (json_object_set_new(constraints, name, constraint) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    *out = CC_MOVE(constraints);
    return true;
}

static bool spend(size_t *work, size_t amount, cc_error *err) {
    *work -= amount + STEP_WORK < *work ? amount + STEP_WORK : *work;
    return *work > 0 ||
           CC_FAIL(err, CC_ERR_LIMIT, "the arguments are too large to check against the rules");
}

/* The next letter of a member's name, as the laxest decoders compare them: Go's ignore the case,
 * by Unicode's folding of the Kelvin sign and the long s too, and may ignore - and _. */
static int next_letter(cc_bytes *name) {
    while (cc_bytes_take_prefix(name, cc_bytes_of_text("_")) ||
           cc_bytes_take_prefix(name, cc_bytes_of_text("-"))) {
    }
    uint8_t byte = 0;
    cc_error ended;
    return cc_bytes_take_prefix(name, cc_bytes_of_text("\xE2\x84\xAA")) ? 'k'
           : cc_bytes_take_prefix(name, cc_bytes_of_text("\xC5\xBF"))   ? 's'
           : name->len > 0 && cc_read_u8(name, "a name", &byte, &ended) ? tolower(byte)
                                                                        : 0;
}

static bool may_be_name(cc_bytes a, cc_bytes b) {
    int letter = 0;
    do {
        letter = next_letter(&a);
        if (letter != next_letter(&b)) {
            return false;
        }
    } while (letter != 0);
    return true;
}

/* What a name leads to. */
typedef struct {
    json_t *values; /* None is an array or null. */
    bool missing;   /* Somewhere it is left out, null or an empty array. */
    bool unclear;   /* A server might find it where this did not. */
} found;

static void found_drop(found *self) {
    json_decref(self->values);
}

/* `name` is what is left of it, or NULL. With `nested`, each / in it leads into an object. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the arguments, at most CC_JSON_MAX_DEPTH. */
static bool find(json_t *value, const char *name, bool nested, size_t *work, found *out,
                 cc_error *err) {
    if (!spend(work, 0, err)) {
        return false;
    }
    if (json_is_array(value)) {
        out->missing |= json_array_size(value) == 0;
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (!find(json_array_get(value, i), name, nested, work, out, err)) {
                return false;
            }
        }
        return true;
    }
    if (value == NULL || json_is_null(value)) {
        out->missing = true;
        return true;
    }
    if (name == NULL) {
        return json_array_append(out->values, value) == 0 || CC_FAIL_MEMORY(err);
    }
    size_t len = strcspn(name, nested ? "/" : "");
    cc_bytes wanted = {(const uint8_t *)name, len};
    const char *key = NULL;
    json_t *member = NULL;
    out->unclear |= !json_is_object(value); /* Some servers parse a string as JSON. */
    json_object_foreach (value, key, member) {
        cc_bytes given = cc_bytes_of_text(key);
        if (!spend(work, given.len + len, err)) {
            return false;
        }
        out->unclear |= !cc_bytes_equal(given, wanted) && may_be_name(given, wanted);
    }
    return find(json_object_getn(value, name, len), name[len] == '\0' ? NULL : name + len + 1,
                nested, work, out, err);
}

static bool find_argument(json_t *arguments, const char *name, size_t *work, found *out,
                          cc_error *err) {
    bool nested = name[0] == '/';
    out->values = json_array();
    return find(arguments, nested ? name + 1 : name, nested, work, out, err);
}

/* Sets *path to the canonical form of `value`, or leaves it empty if it has none. */
static bool canonical_path(const json_t *value, size_t *work, cc_buffer *path, cc_error *err) {
    return spend(work, json_string_length(value) * STEP_WORK, err) &&
           (!json_is_string(value) ||
            cc_file_path_canonicalise(json_string_value(value), path, err) ||
            err->code == CC_ERR_USAGE);
}

bool cc_constraints_canonicalise(json_t *constraints, json_t *arguments, size_t *work,
                                 cc_error *err) {
    const char *name = NULL;
    json_t *constraint = NULL;
    json_object_foreach (constraints, name, constraint) {
        CC_AUTO(found) argument = {0};
        if (json_object_get(constraint, "under") != NULL &&
            !find_argument(arguments, name, work, &argument, err)) {
            return false;
        }
        for (size_t i = 0; i < json_array_size(argument.values); i++) {
            json_t *value = json_array_get(argument.values, i);
            CC_AUTO(cc_buffer) path = {0};
            if (!canonical_path(value, work, &path, err)) {
                return false;
            }
            if (path.len > 0 && json_string_set(value, cc_buffer_text(&path)) != 0) {
                return CC_FAIL_MEMORY(err);
            }
        }
    }
    return true;
}

/* In this order, so that `and` is the least and `or` the greatest. */
typedef enum {
    NO,
    MAYBE, /* It depends on how the server reads it. */
    YES,
} answer;

static answer least(answer a, answer b) {
    return a < b ? a : b;
}

/* Servers turn "1" into 1, and "true" or 1 into true. */
static answer is_value(const json_t *listed, const json_t *value) {
    if (json_is_number(listed) && json_is_number(value)) {
        bool exact = json_typeof(listed) != json_typeof(value) || json_equal(listed, value);
        return json_number_value(listed) != json_number_value(value) ? NO : exact ? YES : MAYBE;
    }
    if (json_is_string(listed) && json_is_string(value)) {
        return json_equal(listed, value)                                              ? YES
               : strcasecmp(json_string_value(listed), json_string_value(value)) == 0 ? MAYBE
                                                                                      : NO;
    }
    return json_equal(listed, value)                           ? YES
           : json_is_boolean(listed) && json_is_boolean(value) ? NO
                                                               : MAYBE;
}

static answer is_like(const json_t *listed, const json_t *value) {
    const char *pattern = json_string_value(listed);
    const char *text = json_string_value(value);
    return text == NULL                                ? MAYBE
           : cc_wildcard_matches(pattern, text, false) ? YES
           : cc_wildcard_matches(pattern, text, true)  ? MAYBE
                                                       : NO;
}

static answer is_under(const json_t *listed, const json_t *value) {
    const char *root = json_string_value(listed);
    const char *path = json_string_value(value);
    size_t len = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncasecmp(root, path, len) != 0 || (path[len] != '/' && path[len] != '\0')) {
        return NO;
    }
    return strncmp(root, path, len) == 0 ? YES : MAYBE;
}

/* Lowers *out to the best answer of any item. A missing list changes nothing. */
static bool meet_list(const json_t *list, answer (*meets)(const json_t *, const json_t *),
                      const json_t *value, size_t *work, answer *out, cc_error *err) {
    answer best = list == NULL ? YES : NO;
    for (size_t i = 0; best != YES && i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        size_t passes = meets == is_like ? json_string_length(value) + 1 : 1;
        if (!spend(work, passes * json_string_length(item), err)) {
            return false;
        }
        answer given = meets(item, value);
        best = given > best ? given : best;
    }
    *out = least(*out, best);
    return true;
}

static answer is_in_range(const json_t *constraint, const json_t *value) {
    const json_t *min = json_object_get(constraint, "min");
    const json_t *max = json_object_get(constraint, "max");
    if (!json_is_number(value)) {
        return min == NULL && max == NULL ? YES : MAYBE;
    }
    return (min == NULL || json_number_value(value) >= json_number_value(min)) &&
                   (max == NULL || json_number_value(value) <= json_number_value(max))
               ? YES
               : NO;
}

static bool meet(const json_t *constraint, const json_t *value, size_t *work, answer *out,
                 cc_error *err) {
    const json_t *roots = json_object_get(constraint, "under");
    CC_AUTO(cc_buffer) path = {0};
    if (roots != NULL && !canonical_path(value, work, &path, err)) {
        return false;
    }
    *out = is_in_range(constraint, value);
    if (roots != NULL && (path.len == 0 || path.len != json_string_length(value))) {
        *out = least(*out, MAYBE);
        roots = NULL;
    }
    return meet_list(roots, is_under, value, work, out, err) &&
           meet_list(json_object_get(constraint, "one_of"), is_value, value, work, out, err) &&
           meet_list(json_object_get(constraint, "like"), is_like, value, work, out, err);
}

bool cc_constraints_judge(json_t *constraints, json_t *arguments, size_t *work,
                          cc_constraints_verdict *out, cc_error *err) {
    cc_constraints_verdict verdict = {.touched = constraints == NULL};
    const char *name = NULL;
    json_t *constraint = NULL;
    json_object_foreach (constraints, name, constraint) {
        CC_AUTO(found) argument = {0};
        if (!find_argument(arguments, name, work, &argument, err)) {
            return false;
        }
        /* What is left out has the server's default, which may be anything. */
        bool doubt = argument.unclear ||
                     (argument.missing && json_object_get(constraint, "optional") == NULL);
        bool met = !doubt;
        verdict.touched |= doubt;
        for (size_t i = 0; i < json_array_size(argument.values); i++) {
            answer given = NO;
            if (!meet(constraint, json_array_get(argument.values, i), work, &given, err)) {
                return false;
            }
            met &= given == YES;
            verdict.touched |= given != NO;
        }
        verdict.unmet = met || verdict.unmet != NULL ? verdict.unmet : name;
    }
    *out = verdict;
    return true;
}
