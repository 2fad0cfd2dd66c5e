/* A field of a secret in HashiCorp Vault's or OpenBao's KV engine, version 2. */
#include "common/text.h"
#include "host/broker/secrets/sources/kind.h"

static bool is_path(const char *path) {
    return cc_is_word(path, CC_ALPHANUMERIC "-_./@", CC_SOURCE_WORD_MAX) && path[0] != '/' &&
           strstr(path, "..") == NULL;
}

static bool check(json_t *source, cc_error *err) {
    const char *mount = "secret";
    const char *space = "root";
    const char *path = NULL;
    const char *field = NULL;
    return cc_json_unpack(source, "the source", err, "{s:s, s:s, s?s, s?s !}", "path", &path,
                          "field", &field, "mount", &mount, "namespace", &space) &&
           ((is_path(mount) && is_path(path) && is_path(space)) ||
            CC_FAIL(err, CC_ERR_USAGE,
                    "Vault's mount, path and namespace are relative paths, such as ci/github"));
}

static bool check_token(const char *token, cc_error *err) {
    return (token[0] != '\0' && cc_text_is_printable(cc_bytes_of_text(token))) ||
           CC_FAIL(err, CC_ERR_USAGE, "give as the value a Vault token that may read that path");
}

static bool read_field(const json_t *source, const cc_http_response *response, cc_buffer *value,
                       cc_error *err) {
    const char *path = cc_json_text(source, "path");
    const char *field = cc_json_text(source, "field");
    if (response->status != 200) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "Vault answered %ld for %s%s", response->status,
                       path,
                       response->status == 403   ? ": the token has expired, or may not read it"
                       : response->status == 404 ? ": it is deleted, or not in a KV version 2 mount"
                                                 : "");
    }
    CC_AUTO(json_t) *reply = NULL;
    if (!cc_json_parse(cc_buffer_bytes(&response->body), "Vault's reply", &reply, err)) {
        return false;
    }
    const char *text =
        cc_member_text(json_object_get(json_object_get(reply, "data"), "data"), field, NULL);
    return text != NULL ? cc_buffer_printf(value, err, "%s", text)
                        : CC_FAIL(err, CC_ERR_NOT_FOUND, "%s has no text field %s", path, field);
}

static bool fetch(const cc_source_request *request, cc_buffer *value, time_t *expires_at,
                  cc_error *err) {
    *expires_at = 0;
    const json_t *source = request->source;
    const char *space = cc_json_text(source, "namespace");
    cc_base_url base;
    CC_AUTO(cc_buffer) target = {0};
    CC_AUTO(cc_buffer) token = {0};
    CC_AUTO(cc_http_response) response = {0};
    return cc_source_url(source, "", &base, err) &&
           cc_buffer_printf(&target, err, "/v1/%s%s%s/data/%s", space, space[0] == '\0' ? "" : "/",
                            cc_member_text(source, "mount", "secret"),
                            cc_json_text(source, "path")) &&
           cc_buffer_printf(&token, err, "X-Vault-Token: %s", request->credential) &&
           cc_source_send(source, &base, cc_buffer_text(&target),
                          (cc_http_request){.header = cc_buffer_text(&token)}, &response, err) &&
           read_field(source, &response, value, err);
}

const cc_source_kind cc_source_vault = {.type = "vault",
                                        .check = check,
                                        .check_credential = check_token,
                                        .fetch = fetch,
                                        .url = CC_URL_REQUIRED};
