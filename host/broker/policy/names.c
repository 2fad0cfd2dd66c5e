#include "host/broker/policy/names.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

#include "host/broker/policy/address.h"

#define LABEL_MAX 63
#define DECODINGS_MAX 3

static bool is_name(const char *name) {
    for (const char *label = name;; label++) {
        size_t len = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (len == 0 || len > LABEL_MAX || label[0] == '-') {
            return false;
        }
        if (label[len] != '.') {
            /* inet_aton() reads a name that ends in a number as an address. */
            bool number =
                strspn(label, "0123456789") == len ||
                (strncmp(label, "0x", 2) == 0 && strspn(label + 2, "0123456789abcdef") == len - 2);
            return label[len] == '\0' && !number;
        }
        label += len;
    }
}

bool cc_host_normalise(const char *text, char out[CC_HOST_SIZE], cc_error *err) {
    size_t len = strlen(text);
    bool brackets = len > 2 && text[0] == '[' && text[len - 1] == ']';
    len -= brackets ? 2 : len > 0 && text[len - 1] == '.';
    char host[CC_HOST_SIZE] = "";
    for (size_t i = 0; len < sizeof host && i < len; i++) {
        host[i] = (char)tolower((unsigned char)text[i + brackets]);
    }
    cc_address address;
    if (cc_address_parse(host, &address)) {
        (void)cc_address_format(&address, out);
        return true;
    }
    if (brackets || !is_name(host)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "\"%.80s\" is not a host name or an address (write other scripts as xn--)",
                       text);
    }
    memcpy(out, host, sizeof host);
    return true;
}

bool cc_host_pattern_normalise(const char *text, char out[CC_HOST_SIZE], cc_error *err) {
    cc_address_range range;
    bool is_range = strchr(text, '/') != NULL && cc_range_parse(text, &range);
    if (strcmp(text, "*") == 0 || is_range) {
        (void)snprintf(out, CC_HOST_SIZE, "%s", text);
        return true;
    }
    if (strncmp(text, "*.", 2) != 0) {
        return cc_host_normalise(text, out, err);
    }
    char name[CC_HOST_SIZE];
    return cc_host_normalise(text + 2, name, err) &&
           ((is_name(name) && snprintf(out, CC_HOST_SIZE, "*.%s", name) < CC_HOST_SIZE) ||
            CC_FAIL(err, CC_ERR_USAGE, "\"%.80s\" is not * and a host name", text));
}

bool cc_host_matches(const char *pattern, const char *host) {
    cc_address address;
    cc_address_range range;
    if (strcmp(pattern, "*") == 0) {
        return true;
    }
    if (pattern[0] == '*') {
        size_t len = strlen(host);
        size_t suffix = strlen(pattern + 1);
        return len > suffix && strcmp(host + len - suffix, pattern + 1) == 0;
    }
    return strcmp(pattern, host) == 0 ||
           (cc_address_parse(host, &address) && cc_range_parse(pattern, &range) &&
            cc_range_contains(&range, &address));
}

/* The byte that the escape at `text` stands for, or -1. */
static int escaped_byte(const char *text) {
    int high = text[0] == '%' ? OPENSSL_hexchar2int((unsigned char)text[1]) : -1;
    int low = high < 0 ? -1 : OPENSSL_hexchar2int((unsigned char)text[2]);
    return low < 0 ? -1 : high * 16 + low;
}

/* Undoes escapes as often as a chain of servers might. False if there are still more, or if that
 * brings up a character which some server takes for the end of the path or of a segment. */
static bool decode_fully(char *path) {
    for (int round = 0; round <= DECODINGS_MAX; round++) {
        char *to = path;
        const char *from = path;
        while (*from != '\0') {
            int escaped = escaped_byte(from);
            int byte = escaped < 0 ? (unsigned char)*from : escaped;
            if (byte < ' ' || byte == 0x7f || byte == '\\') {
                return false;
            }
            *to++ = (char)byte;
            from += escaped < 0 ? 1 : 3;
        }
        *to = '\0';
        if (to == from) {
            return true;
        }
    }
    return false;
}

/* Some servers drop what follows ; or ? or # in a segment, and spaces at its end. */
static size_t stem_length(const char *segment) {
    size_t len = strcspn(segment, "/;?#");
    while (len > 0 && segment[len - 1] == ' ') {
        len--;
    }
    return len;
}

static bool has_dot_segment(const char *path) {
    for (const char *slash = path; slash != NULL; slash = strchr(slash + 1, '/')) {
        size_t len = stem_length(slash + 1);
        if ((len == 1 || len == 2) && strspn(slash + 1, ".") == len) {
            return true;
        }
    }
    return false;
}

static bool append_respelt(const char *path, cc_buffer *out, cc_error *err) {
    while (*path != '\0') {
        int escaped = escaped_byte(path);
        if (*path == '%' && escaped < 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the path has a %% that starts no escape");
        }
        /* RFC 3986, 6.2.2.2. */
        bool unreserved = escaped > 0 && (isalnum(escaped) || strchr("-._~", escaped) != NULL);
        uint8_t byte = (uint8_t)(unreserved ? escaped : *path);
        if (!cc_buffer_append(out, CC_BYTES_OF(byte), err)) {
            return false;
        }
        path += unreserved ? 3 : 1;
    }
    return true;
}

bool cc_path_normalise(cc_bytes path, cc_buffer *out, cc_error *err) {
    if (path.len == 0 || path.len > CC_URL_PATH_MAX || path.data[0] != '/') {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a path starts with / and has at most %d bytes",
                       CC_URL_PATH_MAX);
    }
    for (size_t i = 0; i < path.len; i++) {
        if (path.data[i] <= ' ' || path.data[i] >= 0x7f || strchr("?#", path.data[i]) != NULL) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the path has a character that must be escaped");
        }
    }
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(cc_buffer) decoded = {0};
    if (!cc_buffer_append(&text, path, err) || !cc_buffer_append(&decoded, path, err)) {
        return false;
    }
    if (strstr(cc_buffer_text(&text), "//") != NULL || !decode_fully((char *)decoded.data) ||
        has_dot_segment(cc_buffer_text(&decoded))) {
        return CC_FAIL(
            err, CC_ERR_MALFORMED,
            "the path has a . or .. or empty segment, a backslash or a control character, "
            "which servers read in different ways");
    }
    return append_respelt(cc_buffer_text(&text), out, err);
}

bool cc_path_is_under(const char *prefix, const char *path) {
    while (prefix[0] == '/' && prefix[1] != '\0') {
        if (*path++ != '/') {
            return false;
        }
        size_t wanted = strcspn(++prefix, "/");
        size_t len = strcspn(path, "/");
        /* An escape might be a slash to the server, and the star then more than one segment. */
        bool any = wanted == 1 && prefix[0] == '*' && len > 0 && memchr(path, '%', len) == NULL;
        if (!any && (len != wanted || strncmp(prefix, path, len) != 0)) {
            return false;
        }
        prefix += wanted;
        path += len;
    }
    return true;
}

/* `prefix` is decoded. `path` is split at its slashes, and each segment decoded by itself. */
static bool segments_may_match(const char *prefix, const char *path) {
    for (prefix += strspn(prefix, "/"); *prefix != '\0'; prefix += strspn(prefix, "/")) {
        path += strspn(path, "/");
        size_t wanted = strcspn(prefix, "/");
        size_t len = strcspn(path, "/");
        char segment[CC_URL_PATH_MAX + 1] __attribute__((uninitialized));
        (void)snprintf(segment, sizeof segment, "%.*s", (int)len, path);
        (void)decode_fully(segment);
        size_t stem = stem_length(segment);
        bool any = wanted == 1 && prefix[0] == '*' && len > 0;
        bool same = stem >= wanted && strncasecmp(prefix, segment, wanted) == 0 &&
                    (stem == wanted || segment[wanted] == '.');
        if (!any && !same && (stem > 0 || len == 0)) {
            return false;
        }
        prefix += any || same ? wanted : 0; /* A segment of parameters alone may count as none. */
        path += len;
    }
    return true;
}

bool cc_path_may_be_under(const char *prefix, const char *path) {
    char wanted[CC_URL_PATH_MAX + 1];
    char decoded[CC_URL_PATH_MAX + 1];
    (void)snprintf(wanted, sizeof wanted, "%s", prefix);
    (void)snprintf(decoded, sizeof decoded, "%s", path);
    /* An escaped slash may or may not divide segments. */
    return cc_path_is_under(prefix, path) || !decode_fully(wanted) || !decode_fully(decoded) ||
           segments_may_match(wanted, path) || segments_may_match(wanted, decoded);
}
