#include <sys/param.h>

#include "host/broker/secrets/permit.h"
#include "host/broker/secrets/settings.h"
#include "host/broker/secrets/sources/kind.h"

#define CACHE_DEFAULT_S 60
#define CACHE_MAX_S 86400
#define RENEW_AHEAD_S 300

static const cc_source_kind *find_kind(const json_t *source) {
    static const cc_source_kind *const kinds[] = {&cc_source_aws_sts, &cc_source_command,
                                                  &cc_source_github_app, &cc_source_vault};
    for (size_t i = 0; i < CC_COUNT(kinds); i++) {
        if (cc_json_is(json_object_get(source, "type"), kinds[i]->type)) {
            return kinds[i];
        }
    }
    return NULL;
}

bool cc_source_url(const json_t *source, const char *usual, cc_base_url *out, cc_error *err) {
    return cc_base_url_parse(cc_member_text(source, "url", usual), "a source's url", out, err) &&
           (out->tls || out->loopback ||
            CC_FAIL(err, CC_ERR_USAGE, "a source's url must be https, unless it is on loopback"));
}

bool cc_source_send(const json_t *source, const cc_base_url *base, const char *target,
                    cc_http_request request, cc_http_response *response, cc_error *err) {
    CC_AUTO(cc_buffer) url = {0};
    if (!cc_buffer_printf(&url, err, "%s%s", base->text, target)) {
        return false;
    }
    request.url = cc_buffer_text(&url);
    request.proxy = base->loopback ? "" : NULL;
    request.ca_file = cc_member_text(source, "caFile", NULL);
    return cc_http_send(&request, CC_SOURCE_TIMEOUT_MS, response, err) ||
           CC_FAIL_CONTEXT(err, "%s", base->text);
}

/* These two take what they have checked out of `rest`. */
static bool take_address(const cc_source_kind *kind, json_t *rest, cc_error *err) {
    const char *url = NULL;
    const char *ca_file = "/";
    cc_base_url base;
    if (!cc_json_unpack(rest, "the source", err, "{s?s, s?s}", "url", &url, "caFile", &ca_file) ||
        ((url != NULL || kind->url == CC_URL_REQUIRED) && !cc_source_url(rest, "", &base, err))) {
        return false;
    }
    if (ca_file[0] != '/') {
        return CC_FAIL(err, CC_ERR_USAGE, "a source's caFile is an absolute path");
    }
    (void)json_object_del(rest, "url");
    (void)json_object_del(rest, "caFile");
    return true;
}

static bool take_cache_time(json_t *rest, cc_error *err) {
    json_int_t seconds = 0;
    if (!cc_json_unpack(rest, "the source", err, "{s?I}", "cacheSeconds", &seconds)) {
        return false;
    }
    (void)json_object_del(rest, "cacheSeconds");
    return (seconds >= 0 && seconds <= CACHE_MAX_S) ||
           CC_FAIL(err, CC_ERR_USAGE, "cacheSeconds is from 0 to %d", CACHE_MAX_S);
}

bool cc_source_check(json_t *source, cc_error *err) {
    const cc_source_kind *kind = find_kind(source);
    if (kind == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "a source's type is vault, command, github-app or aws-sts");
    }
    CC_AUTO(json_t) *rest = json_copy(source);
    (void)json_object_del(rest, "type");
    return (kind->url == CC_URL_NONE || take_address(kind, rest, err)) &&
           (kind->check_use != NULL || take_cache_time(rest, err)) && kind->check(rest, err);
}

bool cc_source_check_use(const json_t *settings, cc_error *err) {
    const cc_source_kind *kind = find_kind(json_object_get(settings, "source"));
    return kind == NULL || kind->check_use == NULL || kind->check_use(settings, err);
}

bool cc_source_check_credential(const json_t *source, const char *credential, cc_error *err) {
    return (strlen(credential) <= CC_SECRET_VALUE_MAX ||
            CC_FAIL(err, CC_ERR_USAGE, "a value is at most %zu bytes", CC_SECRET_VALUE_MAX)) &&
           find_kind(source)->check_credential(credential, err);
}

static bool fetch(const cc_source_request *request, json_t **lease, cc_error *err) {
    const cc_source_kind *kind = find_kind(request->source);
    const json_t *body = request->record->body;
    CC_AUTO(cc_buffer) value = {0};
    time_t expires_at = 0;
    /* An older version may be a value from before the secret had this source. */
    if (!kind->check_credential(request->credential, err) ||
        !kind->fetch(request, &value, &expires_at, err) ||
        !cc_settings_check_value(json_object_get(body, "settings"), cc_buffer_text(&value), err)) {
        return false;
    }
    time_t now = time(NULL);
    const json_t *cache = json_object_get(request->source, "cacheSeconds");
    json_int_t renew_at = now + (cache == NULL ? CACHE_DEFAULT_S : json_integer_value(cache));
    if (kind->check_use != NULL) {
        if (expires_at <= now) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the credential has expired: check the clock");
        }
        renew_at = expires_at - MIN(RENEW_AHEAD_S, (expires_at - now) / 2);
    }
    *lease = json_pack("{s:s, s:I, s:I, s:I, s:o}", "value", cc_buffer_text(&value), "revision",
                       cc_json_integer(body, "revision"), "renewAt", renew_at, "expiresAt",
                       (json_int_t)expires_at, "source", json_deep_copy(request->source));
    return *lease != NULL || CC_FAIL(err, CC_ERR_MALFORMED, "the value is not UTF-8 text");
}

bool cc_source_fetch(const cc_state *state, const cc_subject *subject, const cc_stored *record,
                     int64_t version, json_t **lease, cc_error *err) {
    cc_source_request request = {.source = cc_stored_setting(record, "source"),
                                 .record = record,
                                 .subject = subject,
                                 .credential =
                                     cc_json_text(cc_stored_version(record, version), "value")};
    const cc_source_kind *kind = find_kind(request.source);
    cc_audit_event event = {.subject = subject,
                            .tool = kind->check_use != NULL ? "secret.mint" : "secret.fetch",
                            .effect = CC_EFFECT_EXTERNAL,
                            .detail = kind->type};
    cc_audit_ticket ticket = {0};
    if (!cc_permit_log(state, record, event, &ticket, err)) {
        return false;
    }
    bool fetched = fetch(&request, lease, err);
    cc_audit_finish_with(state, &ticket, fetched ? NULL : err);
    return fetched || CC_FAIL(err, CC_ERR_UNAVAILABLE, "the source of the secret %s: %s",
                              record->name, err->message);
}

bool cc_source_revoke(const json_t *source, const char *value, cc_error *err) {
    const cc_source_kind *kind = find_kind(source);
    return kind == NULL || kind->revoke == NULL || kind->revoke(source, value, err);
}
