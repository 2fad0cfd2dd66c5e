#include "host/broker/secrets/placeholder.h"

#include <ctype.h>

#include "common/text.h"

#define RANDOM_SIZE 16

/* Where one is the start of another, the longer comes first. */
static const struct {
    const char *prefix;
    const char *preset; /* That has it when the value shows none. */
} shapes[] = {
    {"github_pat_", NULL},   {"ghp_", "github"}, {"gho_", NULL},
    {"ghs_", NULL},          {"npm_", "npm"},    {"sk-ant-api03-", "anthropic"},
    {"sk-ant-oat01-", NULL}, {"sk-ant-", NULL},  {"sk-proj-", NULL},
    {"sk-", "openai"},       {"glpat-", NULL},   {"hf_", NULL},
    {"pypi-", NULL},         {"xoxb-", NULL},    {"sk_live_", NULL},
    {"sk_test_", NULL},
};

static const char *find_prefix(const cc_stored *record) {
    const char *value = cc_json_text(cc_stored_version(record, 0), "value");
    const json_t *preset = json_object_get(cc_stored_setting(record, "preset"), "name");
    const char *usual = NULL;
    for (size_t i = 0; i < CC_COUNT(shapes); i++) {
        if (strncmp(value, shapes[i].prefix, strlen(shapes[i].prefix)) == 0) {
            return shapes[i].prefix;
        }
        if (shapes[i].preset != NULL && cc_json_is(preset, shapes[i].preset)) {
            usual = shapes[i].prefix;
        }
    }
    return usual;
}

bool cc_placeholder_new(const cc_stored *record, json_t **out, cc_error *err) {
    uint8_t random[RANDOM_SIZE];
    char hex[CC_HEX_SIZE(RANDOM_SIZE)];
    if (!cc_random(random, sizeof random, err)) {
        return false;
    }
    (void)cc_hex_encode(CC_BYTES_OF(random), hex);
    if (cc_stored_setting(record, "sigv4") != NULL) {
        for (char *at = hex; *at != '\0'; at++) {
            *at = (char)toupper(*at);
        }
        return cc_json_pack(out, err, "s+", "AKIACCPLACEHOLDER", hex);
    }
    const char *prefix = find_prefix(record);
    return prefix == NULL ? cc_json_pack(out, err, "s+", "cc-placeholder-", hex)
                          : cc_json_pack(out, err, "s++", prefix, "ccplaceholder", hex);
}
