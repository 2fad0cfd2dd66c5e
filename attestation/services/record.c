#include "attestation/services/record.h"

#include <openssl/sha.h>

#include "common/openssl.h"

#define MAGIC "cc-collateral 1\n"
#define TIME_MAX_MS ((uint64_t)1 << 48) /* Past the year 10000, and far from overflow. */

enum {
    OUTCOME_REPLY,
    OUTCOME_NOT_FOUND,
    OUTCOME_UNAVAILABLE
};

void cc_record_drop(cc_record *record) {
    cc_buffer_drop(&record->body);
    cc_buffer_drop(&record->chain);
    *record = (cc_record){0};
}

static bool append_sized(cc_buffer *out, cc_bytes bytes, cc_error *err) {
    return cc_buffer_append_le(out, 4, bytes.len, err) && cc_buffer_append(out, bytes, err);
}

bool cc_record_encode(const cc_record *record, const char *url, cc_buffer *out, cc_error *err) {
    unsigned outcome = !record->failed                          ? OUTCOME_REPLY
                       : record->error.code == CC_ERR_NOT_FOUND ? OUTCOME_NOT_FOUND
                                                                : OUTCOME_UNAVAILABLE;
    cc_bytes body =
        record->failed ? cc_bytes_of_text(record->error.message) : cc_buffer_bytes(&record->body);
    CC_AUTO(cc_buffer) fields = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    return append_sized(&fields, cc_bytes_of_text(url), err) &&
           cc_buffer_append_le(&fields, 8, (uint64_t)record->at_ms, err) &&
           cc_buffer_append_le(&fields, 8, (uint64_t)record->retry_at_ms, err) &&
           cc_buffer_append_le(&fields, 1, outcome, err) && append_sized(&fields, body, err) &&
           append_sized(&fields, cc_buffer_bytes(&record->chain), err) &&
           cc_digest(EVP_sha256(), cc_buffer_bytes(&fields), digest, err) &&
           cc_buffer_append(out, cc_bytes_of_text(MAGIC), err) &&
           cc_buffer_append(out, CC_BYTES_OF(digest), err) &&
           cc_buffer_append(out, cc_buffer_bytes(&fields), err);
}

static bool read_head(cc_bytes *in, cc_error *err) {
    cc_bytes magic;
    cc_bytes stored;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!cc_read_bytes(in, "version", sizeof MAGIC - 1, &magic, err) ||
        !cc_read_bytes(in, "checksum", sizeof digest, &stored, err) ||
        !cc_digest(EVP_sha256(), *in, digest, err)) {
        return false;
    }
    return (cc_bytes_equal(magic, cc_bytes_of_text(MAGIC)) &&
            cc_bytes_equal(stored, CC_BYTES_OF(digest))) ||
           CC_FAIL(err, CC_ERR_MALFORMED, "the record is damaged, or of another version");
}

static bool read_time(cc_bytes *in, int64_t *out_ms, cc_error *err) {
    uint64_t time_ms = 0;
    if (!cc_read_le64(in, "time", &time_ms, err)) {
        return false;
    }
    *out_ms = (int64_t)time_ms;
    return time_ms <= TIME_MAX_MS || CC_FAIL(err, CC_ERR_MALFORMED, "a time is out of range");
}

bool cc_record_decode(cc_bytes bytes, const char *url, cc_record *out, cc_error *err) {
    cc_record_drop(out);
    cc_bytes stored_url;
    cc_bytes body;
    cc_bytes chain;
    uint8_t outcome = 0;
    if (!read_head(&bytes, err) || !cc_read_sized32(&bytes, "URL", &stored_url, err) ||
        !read_time(&bytes, &out->at_ms, err) || !read_time(&bytes, &out->retry_at_ms, err) ||
        !cc_read_u8(&bytes, "outcome", &outcome, err) ||
        !cc_read_sized32(&bytes, "body", &body, err) ||
        !cc_read_sized32(&bytes, "chain", &chain, err) || !cc_read_end(bytes, "record", err)) {
        return false;
    }
    if (!cc_bytes_equal(stored_url, cc_bytes_of_text(url)) || outcome > OUTCOME_UNAVAILABLE) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the record is of something else");
    }
    out->failed = outcome != OUTCOME_REPLY;
    if (out->failed) {
        cc_error_set(&out->error,
                     outcome == OUTCOME_NOT_FOUND ? CC_ERR_NOT_FOUND : CC_ERR_UNAVAILABLE, "%.*s",
                     (int)body.len, (const char *)body.data);
        return true;
    }
    return cc_buffer_append(&out->body, body, err) && cc_buffer_append(&out->chain, chain, err);
}
