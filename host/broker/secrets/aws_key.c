#include "host/broker/secrets/aws_key.h"

#include "host/broker/secrets/values.h"

#define ACCESS_KEY_MAX 128
#define TOKEN_MAX 16384
#define TOKEN_CHARACTERS CC_ALPHANUMERIC "+/=._-"

bool cc_aws_key_parse(const char *value, cc_aws_key *out, cc_error *err) {
    if (!cc_buffer_printf(&out->text, err, "%s", value)) {
        return false;
    }
    char *rest = (char *)out->text.data;
    cc_sigv4_key *parts = &out->parts;
    parts->access_key = strsep(&rest, ":");
    parts->secret_key = strsep(&rest, ":");
    parts->session_token = rest;
    return (cc_is_word(parts->access_key, CC_ALPHANUMERIC "._-", ACCESS_KEY_MAX) &&
            parts->secret_key != NULL && parts->secret_key[0] != '\0' &&
            (rest == NULL || cc_is_word(rest, TOKEN_CHARACTERS, TOKEN_MAX))) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "the value must be ACCESS_KEY:SECRET_KEY, or that and :SESSION_TOKEN");
}

void cc_aws_key_drop(cc_aws_key *key) {
    cc_buffer_drop(&key->text);
}
