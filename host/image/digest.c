#include "host/image/digest.h"

#include <string.h>

#include "common/text.h"

#define PREFIX_LEN 7

static const EVP_MD *algorithm_of(const char *text) {
    if (strncmp(text, "sha256:", PREFIX_LEN) == 0) {
        return EVP_sha256();
    }
    return strncmp(text, "sha512:", PREFIX_LEN) == 0 ? EVP_sha512() : NULL;
}

bool cc_oci_digest_parse(const char *text, cc_oci_digest *out, cc_error *err) {
    const EVP_MD *algorithm = algorithm_of(text);
    size_t digits = algorithm != NULL ? 2 * (size_t)EVP_MD_get_size(algorithm) : 0;
    if (algorithm == NULL || strlen(text) != PREFIX_LEN + digits ||
        strspn(text + PREFIX_LEN, "0123456789abcdef") != digits) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "\"%.140s\" is not a sha256 or sha512 digest", text);
    }
    (void)snprintf(out->text, sizeof out->text, "%s", text);
    return true;
}

cc_path cc_oci_digest_path(const cc_oci_digest *digest) {
    cc_path path;
    (void)snprintf(path.text, sizeof path.text, "blobs/%.*s/%s", PREFIX_LEN - 1, digest->text,
                   digest->text + PREFIX_LEN);
    return path;
}

bool cc_oci_check_begin(cc_oci_check *check, const cc_oci_digest *expected, cc_error *err) {
    *check = (cc_oci_check){.expected = *expected, .hash = EVP_MD_CTX_new()};
    return (check->hash != NULL &&
            EVP_DigestInit_ex(check->hash, algorithm_of(expected->text), NULL) == 1) ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot start a digest");
}

bool cc_oci_check_add(cc_oci_check *check, cc_bytes piece, cc_error *err) {
    return EVP_DigestUpdate(check->hash, piece.data, piece.len) == 1 ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot compute a digest");
}

bool cc_oci_check_end(cc_oci_check *check, cc_error *err) {
    uint8_t digest[EVP_MAX_MD_SIZE];
    char hex[CC_HEX_SIZE(sizeof digest)];
    unsigned len = 0;
    if (EVP_DigestFinal_ex(check->hash, digest, &len) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot compute a digest");
    }
    const char *expected = check->expected.text;
    return strcmp(cc_hex_encode((cc_bytes){digest, len}, hex), expected + PREFIX_LEN) == 0 ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "the digest should be %s but is %.*s%s: the content is damaged or was changed",
                   expected, PREFIX_LEN, expected, hex);
}

void cc_oci_check_drop(cc_oci_check *check) {
    EVP_MD_CTX_free(CC_MOVE(check->hash));
}

bool cc_oci_check_bytes(const cc_oci_digest *expected, cc_bytes bytes, cc_error *err) {
    CC_AUTO(cc_oci_check) check = {0};
    return cc_oci_check_begin(&check, expected, err) && cc_oci_check_add(&check, bytes, err) &&
           cc_oci_check_end(&check, err);
}
