#include "attestation/nvidia/nras_answer.h"

#include <string.h>

#include "common/base64.h"
#include "common/json_match.h"
#include "common/text.h"

#define NAME_MAX_LEN 128

static void token_drop(cc_nras_token *token) {
    cc_buffer_drop(&token->signature);
    json_decref(token->header);
    json_decref(token->claims);
}

void cc_nras_answer_drop(cc_nras_answer *answer) {
    token_drop(&answer->overall);
    for (size_t i = 0; i < answer->gpu_count; i++) {
        token_drop(&answer->gpus[i]);
    }
}

bool cc_nras_answer_detect(const json_t *json) {
    return cc_json_is(json_array_get(json_array_get(json, 0), 0), "JWT");
}

static bool is_name(const char *text) {
    cc_bytes bytes = cc_bytes_of_text(text);
    return bytes.len > 0 && bytes.len <= NAME_MAX_LEN && cc_text_is_printable(bytes);
}

/* Consumes one part of a token, and the dot after it. */
static bool read_object(cc_bytes *in, const char *what, json_t **out, cc_error *err) {
    const uint8_t *dot = memchr(in->data, '.', in->len);
    if (dot == NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a JWT must have three parts");
    }
    cc_bytes encoded;
    CC_AUTO(cc_buffer) text = {0};
    return cc_read_bytes(in, what, (size_t)(dot - in->data), &encoded, err) &&
           cc_read_skip(in, "a dot", 1, err) && cc_base64_decode(encoded, what, &text, err) &&
           cc_json_parse(cc_buffer_bytes(&text), what, out, err) &&
           (json_is_object(*out) || CC_FAIL(err, CC_ERR_MALFORMED, "%s is no object", what));
}

/* A key that the header carries or points to (jwk, jku, x5c) is never used. */
static bool check_header(cc_nras_token *token, cc_error *err) {
    token->kid = json_string_value(json_object_get(token->header, "kid"));
    if (!cc_json_is(json_object_get(token->header, "alg"), "ES384") ||
        json_object_get(token->header, "crit") != NULL || token->kid == NULL ||
        !is_name(token->kid)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "its header must have alg ES384, a kid and no crit");
    }
    return true;
}

static bool parse_token(const char *name, const json_t *value, size_t *budget, cc_nras_token *token,
                        cc_error *err) {
    if (!json_is_string(value)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the %s token is not text", name);
    }
    if (json_string_length(value) > *budget) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the tokens have more than %zu KiB in all",
                       CC_NRAS_TOKENS_MAX >> 10);
    }
    *budget -= json_string_length(value);
    token->name = name;
    token->text = cc_bytes_of_text(json_string_value(value));
    cc_bytes in = token->text;
    if (!read_object(&in, "its header", &token->header, err) || !check_header(token, err) ||
        !read_object(&in, "its payload", &token->claims, err) ||
        !cc_base64_decode(in, "its signature", &token->signature, err)) {
        return CC_FAIL_CONTEXT(err, "the %s token", name);
    }
    token->signed_bytes = (cc_bytes){token->text.data, token->text.len - in.len - 1};
    return true;
}

bool cc_nras_answer_parse(json_t *json, cc_nras_answer *out, cc_error *err) {
    json_t *gpus = json_array_get(json, 1);
    if (!cc_nras_answer_detect(json) || json_array_size(json) != 2 || json_object_size(gpus) == 0 ||
        json_object_size(gpus) > CC_GPUS_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "an answer of NRAS must have an overall token, and those of 1 to %d GPUs",
                       CC_GPUS_MAX);
    }
    size_t budget = CC_NRAS_TOKENS_MAX;
    const char *nonce;
    if (!parse_token("overall", json_array_get(json_array_get(json, 0), 1), &budget, &out->overall,
                     err) ||
        !cc_json_unpack(out->overall.claims, "the overall token", err, "{s:s}", "eat_nonce",
                        &nonce) ||
        !cc_hex_decode_exact(nonce, "eat_nonce", sizeof out->nonce, out->nonce, err)) {
        return false;
    }
    const char *name;
    json_t *token;
    json_object_foreach (gpus, name, token) {
        if (!is_name(name)) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "a GPU's name is not short, printable text");
        }
        if (!parse_token(name, token, &budget, &out->gpus[out->gpu_count++], err)) {
            return false;
        }
    }
    return true;
}
