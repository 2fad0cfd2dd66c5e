#include "attestation/nitro/cbor_reader.h"

#include <cbor.h>

/* RFC 8949, appendix B. */
static const uint8_t NULL_ITEM = 0xf6;
static const uint8_t BREAK = 0xff;

static const char *const TYPE_NAMES[] = {
    [CC_CBOR_OTHER] = "a float or a simple value",
    [CC_CBOR_UNSIGNED] = "an unsigned integer",
    [CC_CBOR_NEGATIVE] = "a negative integer",
    [CC_CBOR_BYTES] = "a byte string",
    [CC_CBOR_TEXT] = "text",
    [CC_CBOR_ARRAY] = "an array",
    [CC_CBOR_MAP] = "a map",
    [CC_CBOR_NULL] = "null",
};

typedef struct {
    cc_cbor_item item;
    bool refused;
} decoded;

/* libcbor has a callback for each type and width. */
#define CALLBACK(name, parameters, ...)                                                            \
    static void name parameters {                                                                  \
        *(decoded *)out = (decoded){__VA_ARGS__};                                                  \
    }
#define INTEGER_CALLBACKS(bits)                                                                    \
    CALLBACK(on_unsigned##bits, (void *out, uint##bits##_t n), .item = {CC_CBOR_UNSIGNED, n})      \
    CALLBACK(on_negative##bits, (void *out, uint##bits##_t n), .item = {CC_CBOR_NEGATIVE, n})

INTEGER_CALLBACKS(8)
INTEGER_CALLBACKS(16)
INTEGER_CALLBACKS(32)
INTEGER_CALLBACKS(64)
CALLBACK(on_bytes, (void *out, cbor_data at, size_t n), .item = {CC_CBOR_BYTES, .bytes = {at, n}})
CALLBACK(on_text, (void *out, cbor_data at, size_t n), .item = {CC_CBOR_TEXT, .bytes = {at, n}})
CALLBACK(on_array, (void *out, size_t n), .item = {CC_CBOR_ARRAY, n})
CALLBACK(on_map, (void *out, size_t n), .item = {CC_CBOR_MAP, n})
CALLBACK(on_open_array, (void *out), .item = {CC_CBOR_ARRAY, .indefinite = true})
CALLBACK(on_open_map, (void *out), .item = {CC_CBOR_MAP, .indefinite = true})
CALLBACK(on_null, (void *out), .item = {CC_CBOR_NULL})
CALLBACK(on_refused, (void *out), .refused = true)
CALLBACK(on_tag, (void *out, __attribute__((unused)) uint64_t tag), .refused = true)

static const struct cbor_callbacks CALLBACKS = {
    .uint8 = on_unsigned8,
    .uint16 = on_unsigned16,
    .uint32 = on_unsigned32,
    .uint64 = on_unsigned64,
    .negint8 = on_negative8,
    .negint16 = on_negative16,
    .negint32 = on_negative32,
    .negint64 = on_negative64,
    .byte_string = on_bytes,
    .string = on_text,
    .array_start = on_array,
    .map_start = on_map,
    .indef_array_start = on_open_array,
    .indef_map_start = on_open_map,
    .null = on_null,
    .byte_string_start = on_refused,
    .string_start = on_refused,
    .indef_break = on_refused,
    .tag = on_tag,
    .float2 = cbor_null_float2_callback,
    .float4 = cbor_null_float4_callback,
    .float8 = cbor_null_float8_callback,
    .undefined = cbor_null_undefined_callback,
    .boolean = cbor_null_boolean_callback,
};

static bool read_any(cc_bytes *in, const char *field, cc_cbor_item *out, cc_error *err) {
    decoded next = {.item.type = CC_CBOR_OTHER};
    struct cbor_decoder_result result = cbor_stream_decode(in->data, in->len, &CALLBACKS, &next);
    if (result.status == CBOR_DECODER_NEDATA) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is cut short", field);
    }
    if (result.status != CBOR_DECODER_FINISHED || next.refused) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s is not valid CBOR, or is tagged or chunked",
                       field);
    }
    *out = next.item;
    return cc_read_skip(in, field, result.read, err);
}

bool cc_cbor_read(cc_bytes *in, const char *field, cc_cbor_type type, cc_cbor_item *out,
                  cc_error *err) {
    cc_cbor_item item;
    if (!read_any(in, field, &item, err)) {
        return false;
    }
    if (item.type != type) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s must be %s, but is %s", field, TYPE_NAMES[type],
                       TYPE_NAMES[item.type]);
    }
    *out = item;
    return true;
}

bool cc_cbor_take_null(cc_bytes *in) {
    return cc_bytes_take_prefix(in, CC_BYTES_OF(NULL_ITEM));
}

bool cc_cbor_more(cc_bytes *in, cc_cbor_item *container) {
    if (container->indefinite) {
        return !cc_bytes_take_prefix(in, CC_BYTES_OF(BREAK));
    }
    if (container->number == 0) {
        return false;
    }
    container->number--;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): CC_CBOR_MAX_DEPTH bounds it. */
static bool skip(cc_bytes *in, const char *field, unsigned depth, cc_error *err) {
    cc_cbor_item item;
    if (!read_any(in, field, &item, err)) {
        return false;
    }
    if (item.type != CC_CBOR_ARRAY && item.type != CC_CBOR_MAP) {
        return true;
    }
    if (depth == CC_CBOR_MAX_DEPTH) {
        return CC_FAIL(err, CC_ERR_LIMIT, "%s is nested more than %d deep", field,
                       CC_CBOR_MAX_DEPTH);
    }
    while (cc_cbor_more(in, &item)) {
        if (!skip(in, field, depth + 1, err) ||
            (item.type == CC_CBOR_MAP && !skip(in, field, depth + 1, err))) {
            return false;
        }
    }
    return true;
}

bool cc_cbor_skip(cc_bytes *in, const char *field, cc_error *err) {
    return skip(in, field, 0, err);
}
