/* The cache's records and the services' URLs. */
#include <openssl/sha.h>
#include <string.h>

#include "attestation/services/record.h"
#include "common/openssl.h"
#include "tests/fuzz/fuzz.h"

#define URL "u"

/* Whatever reply decodes must encode to the same bytes. */
static void decode(cc_bytes bytes) {
    cc_error err;
    CC_AUTO(cc_record) record = {0};
    CC_AUTO(cc_buffer) again = {0};
    if (cc_record_decode(bytes, URL, &record, &err) && !record.failed &&
        (!cc_record_encode(&record, URL, &again, &err) ||
         !cc_bytes_equal(bytes, cc_buffer_bytes(&again)))) {
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_bytes input = {data, size};
    decode(input);

    /* No fuzzer would guess the checksum, so the input is also tried behind a right one. */
    cc_error err;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    CC_AUTO(cc_buffer) sealed = {0};
    if (cc_digest(EVP_sha256(), input, digest, &err) &&
        cc_buffer_append(&sealed, cc_bytes_of_text("cc-collateral 1\n"), &err) &&
        cc_buffer_append(&sealed, CC_BYTES_OF(digest), &err) &&
        cc_buffer_append(&sealed, input, &err)) {
        decode(cc_buffer_bytes(&sealed));
    }

    CC_AUTO(cc_buffer) text = {0};
    cc_base_url url;
    if (cc_buffer_append(&text, input, &err) &&
        cc_base_url_parse(cc_buffer_text(&text), "the URL", &url, &err) &&
        (strpbrk(url.text, "\r\n ?#") != NULL || url.text[strlen(url.text) - 1] == '/')) {
        abort();
    }
    return 0;
}
