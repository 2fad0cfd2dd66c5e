#include "host/broker/secrets/resign.h"

#include "common/text.h"
#include "host/broker/secrets/aws_key.h"
#include "host/broker/secrets/values.h"

#define SHA256_HEX_LEN 64

static bool is_header(const cc_sigv4_header *header, const char *name) {
    return strcasecmp(header->name, name) == 0;
}

static size_t count_headers(const cc_sigv4_request *request, const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < request->header_count; i++) {
        count += is_header(&request->headers[i], name);
    }
    return count;
}

static bool check_credential(const char *placeholder, const cc_sigv4_request *request,
                             cc_error *err) {
    cc_bytes rest = cc_bytes_of_text(cc_sigv4_header_value(request, "authorization") ?: "");
    return (count_headers(request, "authorization") == 1 &&
            cc_bytes_take_prefix(&rest, cc_bytes_of_text("AWS4-HMAC-SHA256 Credential=")) &&
            cc_bytes_take_prefix(&rest, cc_bytes_of_text(placeholder)) &&
            cc_bytes_take_prefix(&rest, cc_bytes_of_text("/"))) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "this host takes only requests that are signed (Signature Version 4) with this "
                   "sandbox's AWS_ACCESS_KEY_ID");
}

/* Fields that carry another credential, and S3's CreateSession, which would give the guest one. */
static bool check_query(const char *target, cc_error *err) {
    static const char *const refused[] = {
        "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Signature", "X-Amz-Security-Token",
        "AWSAccessKeyId",  "Signature",        "session"};
    for (const char *at = strchr(target, '?'); at != NULL; at = strpbrk(at, "&;")) {
        size_t len = strcspn(++at, "=&;");
        if (memchr(at, '%', len) != NULL) {
            return CC_FAIL(err, CC_ERR_UNTRUSTED,
                           "a query field with an escaped name is not signed");
        }
        for (size_t i = 0; i < CC_COUNT(refused); i++) {
            if (len == strlen(refused[i]) && strncasecmp(at, refused[i], len) == 0) {
                return CC_FAIL(err, CC_ERR_UNTRUSTED,
                               "a request with the query field %s is not signed", refused[i]);
            }
        }
    }
    return true;
}

/* A body whose chunks are signed one by one would have to be rewritten. */
static bool check_payload(const cc_sigv4_request *request, cc_error *err) {
    const char *hash = cc_sigv4_header_value(request, "x-amz-content-sha256");
    return hash == NULL ||
           (count_headers(request, "x-amz-content-sha256") == 1 &&
            (strcmp(hash, "UNSIGNED-PAYLOAD") == 0 ||
             strcmp(hash, "STREAMING-UNSIGNED-PAYLOAD-TRAILER") == 0 ||
             (strlen(hash) == SHA256_HEX_LEN &&
              cc_is_word(hash, "0123456789abcdef", SHA256_HEX_LEN)))) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "x-amz-content-sha256 must be the body's hash, UNSIGNED-PAYLOAD or "
                   "STREAMING-UNSIGNED-PAYLOAD-TRAILER: turn off the client's signing of chunks");
}

bool cc_resign_check(const char *placeholder, const cc_sigv4_request *request, cc_error *err) {
    return check_credential(placeholder, request, err) && check_query(request->target, err) &&
           check_payload(request, err);
}

/* AWS demands these. The others are left out, since a proxy may change them. */
static bool is_signed(const cc_sigv4_header *header) {
    return is_header(header, "host") || is_header(header, "content-type") ||
           is_header(header, "content-md5") ||
           (strncasecmp(header->name, "x-amz-", strlen("x-amz-")) == 0 &&
            !is_header(header, "x-amz-date") && !is_header(header, "x-amz-security-token"));
}

bool cc_resign(const json_t *sigv4, const char *value, const cc_sigv4_request *request, time_t now,
               json_t **headers, cc_error *err) {
    cc_sigv4_header kept[CC_SIGV4_HEADERS_MAX];
    cc_sigv4_request ours = *request;
    ours.headers = kept;
    ours.header_count = 0;
    for (size_t i = 0; i < request->header_count; i++) {
        if (ours.header_count == CC_COUNT(kept)) {
            return CC_FAIL(err, CC_ERR_LIMIT, "at most %d headers are signed",
                           CC_SIGV4_HEADERS_MAX);
        }
        if (is_signed(&request->headers[i])) {
            kept[ours.header_count++] = request->headers[i];
        }
    }
    CC_AUTO(cc_aws_key) key = {0};
    CC_AUTO(json_t) *added = NULL;
    key.parts.service = cc_json_text(sigv4, "service");
    key.parts.region = cc_json_text(sigv4, "region");
    if (!cc_aws_key_parse(value, &key, err) ||
        !cc_sigv4_sign(&key.parts, &ours, now, &added, err) ||
        (key.parts.session_token == NULL &&
         !cc_member_set(added, "x-amz-security-token", json_null(), err))) {
        return false;
    }
    *headers = CC_MOVE(added);
    return true;
}
