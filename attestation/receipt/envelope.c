#include "attestation/receipt/envelope.h"

#include <openssl/sha.h>
#include <string.h>

#include "common/statement.h"
#include "common/text.h"

#define FIRST_LINE_START "{\"type\":\"receipt\",\"version\":"

/* The last line has one spelling, so that no byte of the file can change. */
#define BEFORE_KEY "{\"type\":\"signature\",\"key\":\""
#define BEFORE_SIGNATURE "\",\"signature\":\""
#define AFTER_SIGNATURE "\"}\n"
#define LAST_LINE_SIZE                                                                             \
    (sizeof(BEFORE_KEY BEFORE_SIGNATURE AFTER_SIGNATURE) - 1 +                                     \
     (size_t)2 * (CC_KEY_SIZE + CC_STATEMENT_SIGNATURE_SIZE))

typedef struct {
    cc_public_key key;
    uint8_t signature[CC_STATEMENT_SIGNATURE_SIZE];
} seal;

static bool append_statement(const uint8_t digest[SHA512_DIGEST_LENGTH], cc_buffer *out,
                             cc_error *err) {
    char hex[CC_HEX_SIZE(SHA512_DIGEST_LENGTH)];
    return cc_buffer_printf(out, err, "cc-sandbox receipt v%d\n%s\n", CC_RECEIPT_VERSION,
                            cc_hex_encode((cc_bytes){digest, SHA512_DIGEST_LENGTH}, hex));
}

static bool append_last_line(const seal *last, cc_buffer *out, cc_error *err) {
    char key[CC_HEX_SIZE(sizeof last->key)];
    char signature[CC_HEX_SIZE(sizeof last->signature)];
    return cc_buffer_printf(out, err, BEFORE_KEY "%s" BEFORE_SIGNATURE "%s" AFTER_SIGNATURE,
                            cc_hex_encode(CC_BYTES_OF(last->key), key),
                            cc_hex_encode(CC_BYTES_OF(last->signature), signature));
}

bool cc_receipt_writer_begin(cc_receipt_writer *writer, int64_t issued_ms, cc_error *err) {
    writer->digest = EVP_MD_CTX_new();
    if (writer->digest == NULL || EVP_DigestInit_ex(writer->digest, EVP_sha512(), NULL) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot hash the receipt");
    }
    return cc_receipt_write(writer,
                            json_pack("{s:s, s:i, s:I}", "type", "receipt", "version",
                                      CC_RECEIPT_VERSION, "time_ms", (json_int_t)issued_ms),
                            err);
}

void cc_receipt_writer_drop(cc_receipt_writer *writer) {
    cc_buffer_drop(&writer->pending);
    EVP_MD_CTX_free(CC_MOVE(writer->digest));
}

bool cc_receipt_write(cc_receipt_writer *writer, json_t *line, cc_error *err) {
    CC_AUTO(json_t) *owned = line;
    CC_AUTO(cc_buffer) text = {0};
    if (!(owned != NULL || CC_FAIL_MEMORY(err)) || !cc_json_dump(owned, JSON_COMPACT, &text, err) ||
        !cc_buffer_printf(&text, err, "\n")) {
        return false;
    }
    writer->size += text.len;
    if (writer->size > CC_RECEIPT_MAX - LAST_LINE_SIZE) {
        return CC_FAIL(err, CC_ERR_LIMIT,
                       "the receipt would exceed %zu MiB: read the sandbox's audit log instead",
                       CC_RECEIPT_MAX >> 20);
    }
    return (EVP_DigestUpdate(writer->digest, text.data, text.len) == 1 ||
            CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot hash the receipt")) &&
           cc_buffer_append(&writer->pending, cc_buffer_bytes(&text), err);
}

bool cc_receipt_writer_sign(cc_receipt_writer *writer, EVP_PKEY *key, cc_error *err) {
    uint8_t digest[SHA512_DIGEST_LENGTH];
    CC_AUTO(cc_buffer) statement = {0};
    seal last;
    return (EVP_DigestFinal_ex(writer->digest, digest, NULL) == 1 ||
            CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot hash the receipt")) &&
           append_statement(digest, &statement, err) && cc_key_public(key, &last.key, err) &&
           cc_statement_sign(key, cc_buffer_bytes(&statement), last.signature, err) &&
           append_last_line(&last, &writer->pending, err);
}

static bool check_start(cc_bytes file, cc_error *err) {
    char version[16];
    (void)snprintf(version, sizeof version, "%d,", CC_RECEIPT_VERSION);
    if (cc_text_skip_bom(file).len != file.len ||
        (file.len > 0 && memchr(file.data, '\r', file.len) != NULL)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the file has a byte order mark or carriage returns, which no receipt has. "
                       "The signature covers its exact bytes: copy it again, as binary");
    }
    if (!cc_bytes_take_prefix(&file, cc_bytes_of_text(FIRST_LINE_START))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "this is not a receipt, or it was reformatted");
    }
    return cc_bytes_start_with(file, cc_bytes_of_text(version)) ||
           CC_FAIL(err, CC_ERR_MALFORMED, "the receipt is not of version %d: upgrade cc-verify",
                   CC_RECEIPT_VERSION);
}

static bool read_hex_after(cc_bytes *in, size_t skipped, size_t len, uint8_t *out, cc_error *err) {
    char hex[CC_HEX_SIZE(CC_STATEMENT_SIGNATURE_SIZE)] = "";
    return cc_read_skip(in, "the last line", skipped, err) &&
           cc_read_copy(in, "the last line", 2 * len, hex, err) &&
           cc_hex_decode_exact(hex, "the last line", len, out, err);
}

static bool read_last_line(cc_bytes file, cc_bytes *before, seal *out, cc_error *err) {
    CC_AUTO(cc_buffer) respelt = {0};
    if (file.len < LAST_LINE_SIZE ||
        !cc_read_bytes(&file, "the lines", file.len - LAST_LINE_SIZE, before, err)) {
        return false;
    }
    cc_bytes in = file;
    return read_hex_after(&in, strlen(BEFORE_KEY), sizeof out->key, out->key.bytes, err) &&
           read_hex_after(&in, strlen(BEFORE_SIGNATURE), sizeof out->signature, out->signature,
                          err) &&
           append_last_line(out, &respelt, err) && cc_bytes_equal(cc_buffer_bytes(&respelt), file);
}

bool cc_receipt_open(cc_bytes file, const cc_public_key *key, cc_bytes *lines, cc_error *err) {
    cc_bytes covered;
    seal last;
    if (!check_start(file, err)) {
        return false;
    }
    if (!read_last_line(file, &covered, &last, err)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "the receipt does not end with its signature: it was cut short or edited");
    }
    if (!cc_bytes_equal(CC_BYTES_OF(last.key), CC_BYTES_OF(*key))) {
        char found[CC_HEX_SIZE(sizeof *key)];
        char expected[CC_HEX_SIZE(sizeof *key)];
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the receipt names the key %s, expected %s: it is not this broker's",
                       cc_hex_encode(CC_BYTES_OF(last.key), found),
                       cc_hex_encode(CC_BYTES_OF(*key), expected));
    }
    uint8_t digest[SHA512_DIGEST_LENGTH];
    CC_AUTO(cc_buffer) statement = {0};
    if (!cc_digest(EVP_sha512(), covered, digest, err) ||
        !append_statement(digest, &statement, err)) {
        return false;
    }
    if (!cc_statement_is_signed(key, cc_buffer_bytes(&statement), last.signature)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the broker's signature does not match: the receipt was changed");
    }
    *lines = covered;
    return true;
}

bool cc_receipt_read_line(cc_bytes *lines, json_t **out, cc_error *err) {
    const uint8_t *end = lines->len == 0 ? NULL : memchr(lines->data, '\n', lines->len);
    cc_bytes line;
    return (end != NULL || CC_FAIL(err, CC_ERR_MALFORMED, "the receipt ends too soon")) &&
           cc_read_bytes(lines, "a line", (size_t)(end - lines->data) + 1, &line, err) &&
           cc_json_parse(line, "its JSON", out, err);
}
