#include "attestation/nitro/nitro_document.h"

#include <cbor.h>

#include "attestation/nitro/cbor_reader.h"
#include "common/text.h"

#define SIGNATURE_SIZE 96
#define KEYS_MAX 32
#define CBOR_HEAD_MAX 9

static const uint8_t SIGN1_TAG = 0xd2; /* Tag 18, which libcbor 0.8 cannot decode. */
static const uint8_t ARRAY_OF_FOUR = 0x84;
static const uint8_t ES384_HEADER[] = {0xa1, 0x01, 0x38, 0x22}; /* {1 (alg): -35 (ES384)} */

static bool is(cc_bytes text, const char *expected) {
    return cc_bytes_equal(text, cc_bytes_of_text(expected));
}

static bool read_string(cc_bytes *in, const char *field, cc_cbor_type type, size_t min, size_t max,
                        cc_bytes *out, cc_error *err) {
    cc_cbor_item item;
    if (!cc_cbor_read(in, field, type, &item, err)) {
        return false;
    }
    if (item.bytes.len < min || item.bytes.len > max) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s must have %zu to %zu bytes, but has %zu", field,
                       min, max, item.bytes.len);
    }
    *out = item.bytes;
    return true;
}

/* AWS writes an unused field as null, although its schema would leave it out. */
static bool read_optional(cc_bytes *in, const char *field, cc_bytes *out, cc_error *err) {
    return cc_cbor_take_null(in) ||
           read_string(in, field, CC_CBOR_BYTES, 0, CC_NITRO_FIELD_MAX, out, err);
}

static bool read_module_id(cc_bytes *in, cc_nitro_document *document, cc_error *err) {
    return read_string(in, "module_id", CC_CBOR_TEXT, 1, CC_NITRO_FIELD_MAX, &document->module_id,
                       err) &&
           (cc_text_is_printable(document->module_id) ||
            CC_FAIL(err, CC_ERR_MALFORMED, "module_id is not printable ASCII"));
}

static bool read_digest(cc_bytes *in, cc_error *err) {
    cc_cbor_item name;
    return cc_cbor_read(in, "digest", CC_CBOR_TEXT, &name, err) &&
           (is(name.bytes, "SHA384") || CC_FAIL(err, CC_ERR_MALFORMED, "digest is not SHA384"));
}

static bool read_timestamp(cc_bytes *in, cc_nitro_document *document, cc_error *err) {
    cc_cbor_item time;
    if (!cc_cbor_read(in, "timestamp", CC_CBOR_UNSIGNED, &time, err)) {
        return false;
    }
    if (time.number == 0 || time.number > INT64_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "timestamp is zero or out of range");
    }
    document->timestamp_ms = time.number;
    return true;
}

static bool read_pcr(cc_bytes *in, cc_nitro_document *document, cc_error *err) {
    cc_cbor_item index;
    cc_cbor_item value;
    if (!cc_cbor_read(in, "a PCR's index", CC_CBOR_UNSIGNED, &index, err) ||
        !cc_cbor_read(in, "a PCR", CC_CBOR_BYTES, &value, err)) {
        return false;
    }
    if (index.number >= CC_PCR_COUNT || document->pcrs[index.number].data != NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a PCR's index is repeated or above %d",
                       CC_PCR_COUNT - 1);
    }
    size_t len = value.bytes.len;
    if (len != 32 && len != 48 && len != 64) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a PCR has %zu bytes, not 32, 48 or 64", len);
    }
    document->pcrs[index.number] = value.bytes;
    return true;
}

static bool read_pcrs(cc_bytes *in, cc_nitro_document *document, cc_error *err) {
    if (document->pcrs[0].data != NULL) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the payload has both pcrs and nitrotpm_pcrs");
    }
    cc_cbor_item map;
    if (!cc_cbor_read(in, "pcrs", CC_CBOR_MAP, &map, err)) {
        return false;
    }
    while (cc_cbor_more(in, &map)) {
        if (!read_pcr(in, document, err)) {
            return false;
        }
    }
    /* Without it, a debug enclave could not be told from another. */
    return document->pcrs[0].data != NULL || CC_FAIL(err, CC_ERR_MALFORMED, "PCR 0 is missing");
}

static bool read_bundle(cc_bytes *in, cc_nitro_document *document, cc_error *err) {
    cc_cbor_item array;
    if (!cc_cbor_read(in, "cabundle", CC_CBOR_ARRAY, &array, err)) {
        return false;
    }
    while (cc_cbor_more(in, &array)) {
        if (document->bundle_count == CC_NITRO_BUNDLE_MAX) {
            return CC_FAIL(err, CC_ERR_LIMIT, "cabundle has more than %d certificates",
                           CC_NITRO_BUNDLE_MAX);
        }
        if (!read_string(in, "a certificate of cabundle", CC_CBOR_BYTES, 1, CC_NITRO_FIELD_MAX,
                         &document->bundle[document->bundle_count++], err)) {
            return false;
        }
    }
    return document->bundle_count > 0 || CC_FAIL(err, CC_ERR_MALFORMED, "cabundle is empty");
}

static bool read_value(cc_bytes *in, cc_bytes key, cc_nitro_document *document, cc_error *err) {
    if (is(key, "module_id")) {
        return read_module_id(in, document, err);
    }
    if (is(key, "digest")) {
        return read_digest(in, err);
    }
    if (is(key, "timestamp")) {
        return read_timestamp(in, document, err);
    }
    if (is(key, "pcrs") || is(key, "nitrotpm_pcrs")) {
        document->from_tpm = !is(key, "pcrs");
        return read_pcrs(in, document, err);
    }
    if (is(key, "certificate")) {
        return read_string(in, "certificate", CC_CBOR_BYTES, 1, CC_NITRO_FIELD_MAX,
                           &document->certificate, err);
    }
    if (is(key, "cabundle")) {
        return read_bundle(in, document, err);
    }
    if (is(key, "public_key")) {
        return read_optional(in, "public_key", &document->public_key, err);
    }
    if (is(key, "user_data")) {
        return read_optional(in, "user_data", &document->user_data, err);
    }
    if (is(key, "nonce")) {
        return read_optional(in, "nonce", &document->nonce, err);
    }
    return cc_cbor_skip(in, "an unknown field", err);
}

typedef struct {
    cc_bytes names[KEYS_MAX];
    size_t count;
} key_set;

static bool has_key(const key_set *keys, cc_bytes key) {
    for (size_t i = 0; i < keys->count; i++) {
        if (cc_bytes_equal(keys->names[i], key)) {
            return true;
        }
    }
    return false;
}

static bool add_key(key_set *keys, cc_bytes key, cc_error *err) {
    if (has_key(keys, key)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the payload repeats a key");
    }
    if (keys->count == KEYS_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "the payload has more than %d keys", KEYS_MAX);
    }
    keys->names[keys->count++] = key;
    return true;
}

static bool parse_payload(cc_nitro_document *document, cc_error *err) {
    cc_bytes in = document->payload;
    cc_cbor_item map;
    if (!cc_cbor_read(&in, "the payload", CC_CBOR_MAP, &map, err)) {
        return false;
    }
    key_set keys = {0};
    while (cc_cbor_more(&in, &map)) {
        cc_cbor_item key;
        if (!cc_cbor_read(&in, "a key of the payload", CC_CBOR_TEXT, &key, err) ||
            !add_key(&keys, key.bytes, err) || !read_value(&in, key.bytes, document, err)) {
            return false;
        }
    }
    const char *pcrs = document->from_tpm ? "nitrotpm_pcrs" : "pcrs";
    const char *required[] = {"module_id", "digest", "timestamp", pcrs, "certificate", "cabundle"};
    for (size_t i = 0; i < CC_COUNT(required); i++) {
        if (!has_key(&keys, cc_bytes_of_text(required[i]))) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the payload has no %s", required[i]);
        }
    }
    return cc_read_end(in, "the payload", err);
}

static bool read_headers(cc_bytes *in, cc_nitro_document *document, cc_error *err) {
    cc_cbor_item protected;
    cc_cbor_item unprotected;
    if (!cc_cbor_read(in, "the protected header", CC_CBOR_BYTES, &protected, err) ||
        !cc_cbor_read(in, "the unprotected header", CC_CBOR_MAP, &unprotected, err)) {
        return false;
    }
    if (!cc_bytes_equal(protected.bytes, CC_BYTES_OF(ES384_HEADER))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the protected header must name ES384 and no more");
    }
    if (cc_cbor_more(in, &unprotected)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the unprotected header must be empty");
    }
    document->protected_header = protected.bytes;
    return true;
}

static bool take_opening(cc_bytes *in) {
    (void)cc_bytes_take_prefix(in, CC_BYTES_OF(SIGN1_TAG));
    return cc_bytes_take_prefix(in, CC_BYTES_OF(ARRAY_OF_FOUR));
}

bool cc_nitro_document_detect(cc_bytes bytes) {
    return take_opening(&bytes);
}

bool cc_nitro_document_parse(cc_bytes bytes, cc_nitro_document *out, cc_error *err) {
    if (!take_opening(&bytes)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a COSE_Sign1 must be an array of four items");
    }
    cc_nitro_document document = {0};
    if (!read_headers(&bytes, &document, err) ||
        !read_string(&bytes, "the payload", CC_CBOR_BYTES, 1, CC_NITRO_PAYLOAD_MAX,
                     &document.payload, err) ||
        !read_string(&bytes, "the signature", CC_CBOR_BYTES, SIGNATURE_SIZE, SIGNATURE_SIZE,
                     &document.signature, err) ||
        !(cc_bytes_all_zero(bytes) || cc_read_end(bytes, "the signature", err)) ||
        !parse_payload(&document, err)) {
        return false;
    }
    *out = document;
    return true;
}

static bool append_byte_string(cc_buffer *out, cc_bytes bytes, cc_error *err) {
    uint8_t head[CBOR_HEAD_MAX];
    size_t head_len = cbor_encode_bytestring_start(bytes.len, head, sizeof head);
    return cc_buffer_append(out, (cc_bytes){head, head_len}, err) &&
           cc_buffer_append(out, bytes, err);
}

bool cc_nitro_document_signed_bytes(const cc_nitro_document *document, cc_buffer *out,
                                    cc_error *err) {
    /* An array of four: a text of ten bytes, the header, no external data, the payload. */
    return cc_buffer_append(out, cc_bytes_of_text("\x84\x6aSignature1"), err) &&
           append_byte_string(out, document->protected_header, err) &&
           append_byte_string(out, (cc_bytes){0}, err) &&
           append_byte_string(out, document->payload, err);
}
