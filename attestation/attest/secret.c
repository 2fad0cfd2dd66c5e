#include "attestation/attest/secret.h"

#include <jose/jose.h>
#include <string.h>

#include "common/base64.h"
#include "common/file.h"

#define TIMEOUT_MS 120000 /* The broker may have to fetch collateral. */
#define KEY_FILE_MAX 8192
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.@/"

static bool new_key(json_t **key, cc_error *err) {
    return cc_json_pack(key, err, "{s:s, s:s}", "kty", "EC", "crv", "P-256") &&
           ((jose_jwk_gen(NULL, *key) &&
             json_object_set_new(*key, "alg", json_string(CC_KBS_EC_ALGORITHM)) == 0) ||
            CC_FAIL(err, CC_ERR_INTERNAL, "cannot make a key"));
}

static bool public_part(const json_t *key, json_t **out, cc_error *err) {
    return cc_json_pack(out, err, "{s:s, s:s, s:s, s:s, s:s}", "kty", cc_json_text(key, "kty"),
                        "alg", cc_json_text(key, "alg"), "crv", cc_json_text(key, "crv"), "x",
                        cc_json_text(key, "x"), "y", cc_json_text(key, "y")) &&
           cc_kbs_key_check(*out, err);
}

static bool read_key(const char *path, json_t **key, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(json_t) *public = NULL;
    return cc_file_read(path, KEY_FILE_MAX, &text, err) &&
           ((cc_json_parse(cc_buffer_bytes(&text), path, key, err) &&
             json_object_get(*key, "d") != NULL && public_part(*key, &public, err)) ||
            CC_FAIL(err, CC_ERR_USAGE, "%s is not a key that `cc-attest key` made", path));
}

bool cc_attest_key(const char *path, char thumbprint[CC_KBS_THUMBPRINT_SIZE], cc_error *err) {
    CC_AUTO(json_t) *key = NULL;
    CC_AUTO(cc_buffer) text = {0};
    return (read_key(path, &key, err) ||
            (err->code == CC_ERR_NOT_FOUND && new_key(&key, err) &&
             cc_json_dump(key, JSON_COMPACT, &text, err) &&
             cc_file_replace(path, cc_buffer_bytes(&text), 0600, err))) &&
           cc_kbs_key_thumbprint(key, thumbprint, err);
}

typedef struct {
    const cc_attest_secret_options *options;
    cc_buffer cookie; /* The whole header, once there is a session. */
} session;

static void session_drop(session *self) {
    cc_buffer_drop(&self->cookie);
}

/* Takes `body`, which is NULL for a GET. */
static bool exchange(session *self, const char *path, json_t *body, json_t **reply, cc_error *err) {
    const cc_base_url *broker = &self->options->broker;
    CC_AUTO(json_t) *taken = body;
    CC_AUTO(cc_buffer) url = {0};
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(cc_http_response) response = {0};
    if (!cc_buffer_printf(&url, err, "%s/kbs/v0/%s", broker->text, path) ||
        (taken != NULL && !cc_json_dump(taken, JSON_COMPACT, &text, err))) {
        return false;
    }
    cc_http_request request = {.url = cc_buffer_text(&url),
                               .proxy = broker->loopback ? "" : NULL,
                               .ca_file = self->options->ca_file,
                               .header =
                                   self->cookie.len > 0 ? cc_buffer_text(&self->cookie) : NULL,
                               .json = cc_buffer_bytes(&text)};
    if (!cc_http_send(&request, TIMEOUT_MS, &response, err)) {
        return CC_FAIL_CONTEXT(err, "%s", broker->text);
    }
    bool parsed = cc_json_parse(cc_buffer_bytes(&response.body), "the broker's reply", reply, err);
    if (response.status != 200) {
        bool passing = response.status >= 500 || response.status == 429;
        return CC_FAIL(err, passing ? CC_ERR_UNAVAILABLE : CC_ERR_UNTRUSTED,
                       "the broker answered %ld: %s", response.status,
                       cc_json_text(*reply, "detail"));
    }
    return parsed && (self->cookie.len > 0 ||
                      cc_buffer_printf(&self->cookie, err, "Cookie: %s", response.cookie));
}

static bool wrap_evidence(const cc_attest_result *result, json_t **out, cc_error *err) {
    cc_bytes evidence = cc_buffer_bytes(&result->evidence);
    CC_AUTO(cc_buffer) text = {0};
    if (result->interface == CC_ATTEST_AZURE_VTPM) {
        return cc_json_parse(evidence, "the evidence", out, err);
    }
    return cc_base64_encode(evidence, &text, err) &&
           cc_json_pack(out, err, "{s:s}",
                        result->tee == CC_COLLECT_SNP ? "attestation_report" : "quote",
                        cc_buffer_text(&text));
}

/* The protocol names the TEE before the challenge, so one report is made just to learn it. */
static bool begin(session *self, cc_attest_options *report, json_t **challenge, cc_error *err) {
    CC_AUTO(cc_attest_result) probe = {0};
    CC_AUTO(json_t) *request = NULL;
    report->data_len = CC_KBS_DIGEST_SIZE;
    if (!cc_attest_report(report, &probe, err)) {
        return false;
    }
    bool azure = probe.interface == CC_ATTEST_AZURE_VTPM;
    report->interface = probe.interface;
    return cc_json_pack(&request, err, "{s:s, s:s++, s:{}}", "version", CC_KBS_VERSION, "tee",
                        azure ? "az-" : "", cc_collect_tee_name(probe.tee), azure ? "-vtpm" : "",
                        "extra-params") &&
           exchange(self, "auth", CC_MOVE(request), challenge, err);
}

static bool attest(session *self, cc_attest_options *report, const json_t *key, cc_error *err) {
    CC_AUTO(json_t) *challenge = NULL;
    CC_AUTO(json_t) *public = NULL;
    CC_AUTO(cc_attest_result) result = {0};
    CC_AUTO(json_t) *evidence = NULL;
    CC_AUTO(json_t) *request = NULL;
    CC_AUTO(json_t) *token = NULL;
    return public_part(key, &public, err) && begin(self, report, &challenge, err) &&
           cc_kbs_digest(cc_json_text(challenge, "nonce"), public, report->data, err) &&
           cc_attest_report(report, &result, err) && wrap_evidence(&result, &evidence, err) &&
           cc_json_pack(&request, err, "{s:{s:s, s:O}, s:{s:O, s:s}}", "runtime-data", "nonce",
                        cc_json_text(challenge, "nonce"), "tee-pubkey", public, "tee-evidence",
                        "primary_evidence", evidence, "additional_evidence", "") &&
           exchange(self, "attest", CC_MOVE(request), &token, err);
}

static bool format_resource(const char *name, cc_buffer *out, cc_error *err) {
    size_t slashes = 0;
    for (const char *at = name; *at != '\0'; at++) {
        slashes += *at == '/';
    }
    if (name[0] == '\0' || name[strspn(name, NAME_CHARACTERS)] != '\0' ||
        (slashes != 0 && slashes != 2)) {
        return CC_FAIL(err, CC_ERR_USAGE, "a secret is NAME or TENANT/OWNER/NAME");
    }
    return cc_buffer_printf(out, err, "resource/%s%s", slashes == 0 ? "default/owner/" : "", name);
}

bool cc_attest_secret(const cc_attest_secret_options *options, cc_attest_options report,
                      cc_buffer *value, cc_error *err) {
    /* Anyone can encrypt to the key, so only TLS shows that the value is the broker's. */
    if (!options->broker.tls && !options->broker.loopback) {
        return CC_FAIL(err, CC_ERR_USAGE, "give --broker an https address, or one on loopback");
    }
    CC_AUTO(cc_buffer) resource = {0};
    CC_AUTO(json_t) *key = NULL;
    CC_AUTO(session) self = {.options = options};
    CC_AUTO(json_t) *jwe = NULL;
    return format_resource(options->name, &resource, err) &&
           (options->key_path == NULL ? new_key(&key, err)
                                      : read_key(options->key_path, &key, err)) &&
           attest(&self, &report, key, err) &&
           exchange(&self, cc_buffer_text(&resource), NULL, &jwe, err) &&
           cc_kbs_decrypt(key, jwe, value, err);
}
