#include "host/image/registry/challenge.h"

#include <stdio.h>
#include <string.h>

#define VALUE_SIZE sizeof((cc_registry_challenge){0}).realm

/* A token, or a quoted string. Returns what follows it, or NULL. */
static const char *read_value(const char *in, char out[VALUE_SIZE]) {
    bool quoted = *in == '"';
    size_t len = 0;
    for (in += quoted; *in != '\0' && strchr(quoted ? "\"" : ", ", *in) == NULL; in++) {
        in += quoted && in[0] == '\\' && in[1] != '\0';
        if (len == VALUE_SIZE - 1) {
            return NULL;
        }
        out[len++] = *in;
    }
    out[len] = '\0';
    return quoted && *in != '"' ? NULL : in + quoted;
}

static bool is_word(const char *text, size_t len, const char *word) {
    return len == strlen(word) && strncasecmp(text, word, len) == 0;
}

bool cc_registry_challenge_parse(const char *header, cc_registry_challenge *out, cc_error *err) {
    size_t len = strcspn(header, " ,");
    cc_registry_challenge challenge = {.is_bearer = is_word(header, len, "Bearer")};
    if (!challenge.is_bearer && !is_word(header, len, "Basic")) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the registry asks for a login that is neither Bearer nor Basic");
    }
    for (const char *rest = header + len; rest != NULL;) {
        rest += strspn(rest, " ,");
        len = strcspn(rest, "= ,");
        if (rest[len] != '=') {
            break;
        }
        char other[VALUE_SIZE];
        char *value = is_word(rest, len, "realm")     ? challenge.realm
                      : is_word(rest, len, "service") ? challenge.service
                                                      : other;
        rest = read_value(rest + len + 1, value);
        if (rest == NULL) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the registry's WWW-Authenticate is malformed");
        }
    }
    if (challenge.is_bearer && challenge.realm[0] == '\0') {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the registry does not say where to get a token");
    }
    *out = challenge;
    return true;
}
