/* Content digests, as the OCI image specification writes them (descriptor.md, "Digests"). */
#ifndef CC_IMAGE_DIGEST_H
#define CC_IMAGE_DIGEST_H

#include "common/file.h"
#include "common/openssl.h"

/* "sha256:HEX" or "sha512:HEX". */
typedef struct {
    char text[136];
} cc_oci_digest;

CC_MUST_USE bool cc_oci_digest_parse(const char *text, cc_oci_digest *out, cc_error *err);

/* Where a layout keeps that content: blobs/ALGORITHM/HEX. */
cc_path cc_oci_digest_path(const cc_oci_digest *digest);

/* Checks bytes, in pieces. `CC_AUTO(cc_oci_check) check = {0};` */
typedef struct {
    cc_oci_digest expected;
    EVP_MD_CTX *hash;
} cc_oci_check;

CC_MUST_USE bool cc_oci_check_begin(cc_oci_check *check, const cc_oci_digest *expected,
                                    cc_error *err);
CC_MUST_USE bool cc_oci_check_add(cc_oci_check *check, cc_bytes piece, cc_error *err);

/* Fails with CC_ERR_UNTRUSTED if the digest differs. */
CC_MUST_USE bool cc_oci_check_end(cc_oci_check *check, cc_error *err);
void cc_oci_check_drop(cc_oci_check *check);

/* The three steps in one. */
CC_MUST_USE bool cc_oci_check_bytes(const cc_oci_digest *expected, cc_bytes bytes, cc_error *err);

#endif
