/* Temporary AWS credentials from AssumeRole, of the STS query API 2011-06-15. */
#include <curl/curl.h>
#include <stdio.h>

#include "common/clock.h"
#include "host/broker/secrets/aws_key.h"
#include "host/broker/secrets/sources/kind.h"

#define DURATION_MIN_S 900
#define DURATION_MAX_S 43200
#define SIGNED_HEADERS_MAX 3 /* Authorization, the date and a session token. */

typedef char curl_text;
CC_DEFINE_DROP(curl_text, curl_free)

static bool check(json_t *source, cc_error *err) {
    const char *role = NULL;
    const char *external_id = NULL;
    json_int_t seconds = DURATION_MIN_S;
    json_t *policy = NULL;
    return cc_json_unpack(source, "the source", err, "{s:s, s?s, s?I, s?o !}", "role", &role,
                          "externalId", &external_id, "seconds", &seconds, "policy", &policy) &&
           ((strncmp(role, "arn:", strlen("arn:")) == 0 && seconds >= DURATION_MIN_S &&
             seconds <= DURATION_MAX_S && (policy == NULL || json_is_object(policy))) ||
            CC_FAIL(err, CC_ERR_USAGE,
                    "role is an ARN, seconds is from %d to %d, and policy is an IAM policy object",
                    DURATION_MIN_S, DURATION_MAX_S));
}

static bool check_use(const json_t *settings, cc_error *err) {
    return json_object_get(settings, "sigv4") != NULL ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "credentials from STS need sigv4, with a service and a region");
}

static bool check_key(const char *credential, cc_error *err) {
    CC_AUTO(cc_aws_key) key = {0};
    return cc_aws_key_parse(credential, &key, err);
}

/* Appends the text of the first such element. Those that are read have no markup or entities. */
static bool read_element(const char *xml, const char *name, cc_buffer *out, cc_error *err) {
    char tag[32];
    (void)snprintf(tag, sizeof tag, "<%s>", name);
    const char *start = strstr(xml, tag);
    const char *text = start == NULL ? "" : start + strlen(tag);
    text += strspn(text, " \t\r\n");
    size_t len = strcspn(text, "<& \t\r\n");
    const char *end = text + len + strspn(text + len, " \t\r\n");
    return len > 0 && strncmp(end, "</", 2) == 0
               ? cc_buffer_append(out, (cc_bytes){(const uint8_t *)text, len}, err)
               : CC_FAIL(err, CC_ERR_MALFORMED, "the reply of STS has no %s", name);
}

bool cc_sts_reply_read(const char *xml, cc_buffer *value, time_t *expires_at, cc_error *err) {
    CC_AUTO(cc_buffer) expiry = {0};
    return read_element(xml, "AccessKeyId", value, err) && cc_buffer_printf(value, err, ":") &&
           read_element(xml, "SecretAccessKey", value, err) && cc_buffer_printf(value, err, ":") &&
           read_element(xml, "SessionToken", value, err) &&
           read_element(xml, "Expiration", &expiry, err) &&
           cc_time_parse(cc_buffer_text(&expiry), "Expiration", expires_at, err);
}

static bool add_field(cc_buffer *form, const char *name, const char *value, cc_error *err) {
    if (value[0] == '\0') {
        return true;
    }
    CC_AUTO(curl_text) *escaped = curl_easy_escape(NULL, value, 0);
    return escaped == NULL ? CC_FAIL_MEMORY(err)
                           : cc_buffer_printf(form, err, "&%s=%s", name, escaped);
}

/* The session is named for the sandbox, so CloudTrail tells sandboxes apart. */
static bool format_target(const cc_source_request *request, cc_buffer *out, cc_error *err) {
    const json_t *source = request->source;
    const json_t *policy = json_object_get(source, "policy");
    CC_AUTO(cc_buffer) policy_text = {0};
    return cc_buffer_printf(out, err, "/?Action=AssumeRole&Version=2011-06-15&DurationSeconds=%d",
                            (int)(cc_json_integer(source, "seconds") ?: DURATION_MIN_S)) &&
           cc_buffer_printf(out, err, "&RoleSessionName=cc-%s", request->subject->sandbox) &&
           add_field(out, "RoleArn", cc_json_text(source, "role"), err) &&
           add_field(out, "ExternalId", cc_json_text(source, "externalId"), err) &&
           (policy == NULL || cc_json_dump(policy, JSON_COMPACT, &policy_text, err)) &&
           add_field(out, "Policy", cc_buffer_text(&policy_text), err);
}

static bool sign(const cc_sigv4_key *key, const cc_base_url *base, const char *target,
                 json_t **lines, cc_error *err) {
    const char *authority = strstr(base->text, "//") + 2;
    const char *prefix = strchrnul(authority, '/');
    CC_AUTO(cc_buffer) host = {0};
    CC_AUTO(cc_buffer) whole = {0};
    CC_AUTO(json_t) *headers = NULL;
    if (!cc_buffer_printf(&host, err, "%.*s", (int)(prefix - authority), authority) ||
        !cc_buffer_printf(&whole, err, "%s%s", prefix, target) ||
        !cc_sigv4_sign(key,
                       &(cc_sigv4_request){"POST",
                                           cc_buffer_text(&whole),
                                           &(cc_sigv4_header){"host", cc_buffer_text(&host)},
                                           1,
                                           {0}},
                       time(NULL), &headers, err) ||
        !cc_json_pack(lines, err, "[s+]", "Host: ", cc_buffer_text(&host))) {
        return false;
    }
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (headers, name, value) {
        if (!cc_list_add(*lines, json_sprintf("%s: %s", name, json_string_value(value)), err)) {
            return false;
        }
    }
    return true;
}

static bool call(const cc_source_request *request, cc_http_response *response, cc_error *err) {
    const char *region = cc_json_text(cc_stored_setting(request->record, "sigv4"), "region");
    CC_AUTO(cc_aws_key) key = {.parts = {.region = region, .service = "sts"}};
    CC_AUTO(cc_buffer) usual = {0};
    CC_AUTO(cc_buffer) target = {0};
    CC_AUTO(json_t) *lines = NULL;
    cc_base_url base;
    if (!cc_aws_key_parse(request->credential, &key, err) ||
        !cc_buffer_printf(&usual, err, "https://sts.%s.amazonaws.com", region) ||
        !cc_source_url(request->source, cc_buffer_text(&usual), &base, err) ||
        !format_target(request, &target, err) ||
        !sign(&key.parts, &base, cc_buffer_text(&target), &lines, err)) {
        return false;
    }
    const char *headers[1 + SIGNED_HEADERS_MAX + 1] = {NULL};
    for (size_t i = 0; i + 1 < CC_COUNT(headers); i++) {
        headers[i] = json_string_value(json_array_get(lines, i));
    }
    return cc_source_send(
        request->source, &base, cc_buffer_text(&target),
        (cc_http_request){.method = "POST", .header = "Content-Length: 0", .more_headers = headers},
        response, err);
}

static bool fetch(const cc_source_request *request, cc_buffer *value, time_t *expires_at,
                  cc_error *err) {
    CC_AUTO(cc_http_response) response = {0};
    if (!call(request, &response, err)) {
        return false;
    }
    const char *xml = cc_buffer_text(&response.body);
    if (response.status == 200) {
        return cc_sts_reply_read(xml, value, expires_at, err);
    }
    /* The error's message may quote the request, with its session token. */
    CC_AUTO(cc_buffer) code = {0};
    return CC_FAIL(err, CC_ERR_UNAVAILABLE, "STS answered %ld: %.64s", response.status,
                   read_element(xml, "Code", &code, err) ? cc_buffer_text(&code) : "no error code");
}

const cc_source_kind cc_source_aws_sts = {.type = "aws-sts",
                                          .check = check,
                                          .check_credential = check_key,
                                          .fetch = fetch,
                                          .check_use = check_use,
                                          .url = CC_URL_OPTIONAL};
