/* Installation tokens of a GitHub App, by "Authenticating as a GitHub App installation". */
#include <jose/openssl.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/clock.h"
#include "host/broker/secrets/jwt.h"
#include "host/broker/secrets/sources/kind.h"

#define USUAL_URL "https://api.github.com"
#define CLOCK_DRIFT_S 60
#define JWT_LIFETIME_S 300 /* GitHub takes up to 600. */

static bool check(json_t *source, cc_error *err) {
    const char *app = NULL;
    json_int_t installation = 0;
    json_t *permissions = NULL;
    return cc_json_unpack(source, "the source", err, "{s:s, s:I, s?o !}", "app", &app,
                          "installation", &installation, "permissions", &permissions) &&
           ((cc_is_word(app, CC_ALPHANUMERIC ".", CC_SOURCE_WORD_MAX) && installation > 0 &&
             (permissions == NULL || json_object_size(permissions) > 0)) ||
            CC_FAIL(err, CC_ERR_USAGE,
                    "give the app's client id, its installation's number, and any permissions as "
                    "in {\"contents\": \"write\"}"));
}

static bool check_use(const json_t *settings, cc_error *err) {
    const json_t *preset = json_object_get(settings, "preset");
    return (cc_json_is(json_object_get(preset, "name"), "github") &&
            json_array_size(json_object_get(preset, "repositories")) > 0) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "a GitHub App's tokens need the github preset, with the repositories that they "
                   "are for");
}

static bool read_key(const char *pem, json_t **jwk, cc_error *err) {
    char no_passphrase[] = ""; /* With NULL, OpenSSL would ask for one. */
    CC_AUTO(BIO) *text = BIO_new_mem_buf(pem, -1);
    CC_AUTO(EVP_PKEY) *key = PEM_read_bio_PrivateKey(text, NULL, NULL, no_passphrase);
    ERR_clear_error();
    *jwk =
        key != NULL && EVP_PKEY_is_a(key, "RSA") ? jose_openssl_jwk_from_EVP_PKEY(NULL, key) : NULL;
    return *jwk != NULL ||
           CC_FAIL(err, CC_ERR_USAGE, "give as the value the app's private key: RSA, in PEM");
}

static bool check_key(const char *pem, cc_error *err) {
    CC_AUTO(json_t) *jwk = NULL;
    return read_key(pem, &jwk, err);
}

static bool sign_as_app(const cc_source_request *request, cc_buffer *jwt, cc_error *err) {
    json_int_t now = time(NULL);
    CC_AUTO(json_t) *jwk = NULL;
    CC_AUTO(json_t) *claims = NULL;
    return read_key(request->credential, &jwk, err) &&
           cc_json_pack(&claims, err, "{s:I, s:I, s:s}", "iat", now - CLOCK_DRIFT_S, "exp",
                        now + JWT_LIFETIME_S, "iss", cc_json_text(request->source, "app")) &&
           cc_jwt_sign(jwk, "RS256", claims, jwt, err);
}

/* An installation is of one account, so GitHub takes bare names. With no list it gives all. */
static bool describe_scope(const cc_source_request *request, cc_buffer *body, cc_error *err) {
    const json_t *wanted =
        json_object_get(cc_stored_setting(request->record, "preset"), "repositories");
    CC_AUTO(json_t) *names = json_array();
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const char *slash = strchr(json_string_value(json_array_get(wanted, i)), '/');
        if (slash == NULL || !cc_list_add(names, json_string(slash + 1), err)) {
            return CC_FAIL(err, CC_ERR_INTERNAL, "cannot list the preset's repositories");
        }
    }
    CC_AUTO(json_t) *scope = NULL;
    return cc_json_pack(&scope, err, "{s:O*, s:O*}", "repositories",
                        cc_list_has(names, "*") ? NULL : names, "permissions",
                        json_object_get(request->source, "permissions")) &&
           cc_json_dump(scope, JSON_COMPACT, body, err);
}

static bool call(const json_t *source, const char *method, const char *target, const char *token,
                 cc_bytes body, cc_http_response *response, cc_error *err) {
    static const char *const headers[] = {"Accept: application/vnd.github+json",
                                          "X-GitHub-Api-Version: 2022-11-28", NULL};
    cc_base_url base;
    CC_AUTO(cc_buffer) authorization = {0};
    return cc_source_url(source, USUAL_URL, &base, err) &&
           cc_buffer_printf(&authorization, err, "Authorization: Bearer %s", token) &&
           cc_source_send(source, &base, target,
                          (cc_http_request){.method = method,
                                            .header = cc_buffer_text(&authorization),
                                            .more_headers = headers,
                                            .json = body},
                          response, err);
}

static bool read_token(const cc_http_response *response, cc_buffer *value, time_t *expires_at,
                       cc_error *err) {
    CC_AUTO(json_t) *reply = NULL;
    bool parsed = cc_json_parse(cc_buffer_bytes(&response->body), "GitHub's reply", &reply, err);
    if (response->status != 201) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "GitHub answered %ld: %.200s", response->status,
                       cc_member_text(reply, "message", "no message"));
    }
    const char *token = NULL;
    const char *expiry = NULL;
    return parsed &&
           cc_json_unpack(reply, "GitHub's reply", err, "{s:s, s:s}", "token", &token, "expires_at",
                          &expiry) &&
           cc_time_parse(expiry, "expires_at", expires_at, err) &&
           cc_buffer_printf(value, err, "%s", token);
}

static bool fetch(const cc_source_request *request, cc_buffer *value, time_t *expires_at,
                  cc_error *err) {
    CC_AUTO(cc_buffer) jwt = {0};
    CC_AUTO(cc_buffer) scope = {0};
    CC_AUTO(cc_buffer) target = {0};
    CC_AUTO(cc_http_response) response = {0};
    return sign_as_app(request, &jwt, err) && describe_scope(request, &scope, err) &&
           cc_buffer_printf(&target, err, "/app/installations/%lld/access_tokens",
                            cc_json_integer(request->source, "installation")) &&
           call(request->source, "POST", cc_buffer_text(&target), cc_buffer_text(&jwt),
                cc_buffer_bytes(&scope), &response, err) &&
           read_token(&response, value, expires_at, err);
}

static bool revoke_token(const json_t *source, const char *token, cc_error *err) {
    CC_AUTO(cc_http_response) response = {0};
    return call(source, "DELETE", "/installation/token", token, (cc_bytes){0}, &response, err) &&
           (response.status == 204 ||
            CC_FAIL(err, CC_ERR_UNAVAILABLE, "GitHub answered %ld", response.status));
}

const cc_source_kind cc_source_github_app = {.type = "github-app",
                                             .check = check,
                                             .check_credential = check_key,
                                             .fetch = fetch,
                                             .check_use = check_use,
                                             .revoke = revoke_token,
                                             .url = CC_URL_OPTIONAL};
