#include "common/bytes.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

cc_bytes cc_bytes_of_text(const char *text) {
    return (cc_bytes){(const uint8_t *)text, strlen(text)};
}

bool cc_bytes_equal(cc_bytes a, cc_bytes b) {
    return a.len == b.len && cc_bytes_start_with(a, b);
}

bool cc_bytes_start_with(cc_bytes bytes, cc_bytes prefix) {
    return prefix.len == 0 ||
           (bytes.len >= prefix.len && memcmp(bytes.data, prefix.data, prefix.len) == 0);
}

bool cc_bytes_all_zero(cc_bytes bytes) {
    for (size_t i = 0; i < bytes.len; i++) {
        if (bytes.data[i] != 0) {
            return false;
        }
    }
    return true;
}

bool cc_bytes_take_prefix(cc_bytes *in, cc_bytes prefix) {
    cc_error unused;
    return cc_bytes_start_with(*in, prefix) && cc_read_skip(in, "a prefix", prefix.len, &unused);
}

bool cc_read_bytes(cc_bytes *in, const char *field, size_t len, cc_bytes *out, cc_error *err) {
    if (len > in->len) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s needs %zu bytes, %zu left", field, len, in->len);
    }
    cc_bytes taken = {in->data, len};
    if (len > 0) {
        *in = (cc_bytes){in->data + len, in->len - len};
    }
    *out = taken;
    return true;
}

bool cc_read_copy(cc_bytes *in, const char *field, size_t len, void *out, cc_error *err) {
    cc_bytes view;
    if (!cc_read_bytes(in, field, len, &view, err)) {
        return false;
    }
    if (len > 0) {
        memcpy(out, view.data, len);
    }
    return true;
}

bool cc_read_skip(cc_bytes *in, const char *field, size_t len, cc_error *err) {
    cc_bytes view;
    return cc_read_bytes(in, field, len, &view, err);
}

bool cc_read_u8(cc_bytes *in, const char *field, uint8_t *out, cc_error *err) {
    return cc_read_copy(in, field, sizeof *out, out, err);
}

#define DEFINE_READER(order, bits)                                                                 \
    bool cc_read_##order##bits(cc_bytes *in, const char *field, uint##bits##_t *out,               \
                               cc_error *err) {                                                    \
        uint##bits##_t raw = 0;                                                                    \
        if (!cc_read_copy(in, field, sizeof raw, &raw, err)) {                                     \
            return false;                                                                          \
        }                                                                                          \
        *out = order##bits##toh(raw);                                                              \
        return true;                                                                               \
    }

DEFINE_READER(le, 16)
DEFINE_READER(le, 32)
DEFINE_READER(le, 64)
DEFINE_READER(be, 16)
DEFINE_READER(be, 32)

bool cc_read_sized16(cc_bytes *in, const char *field, cc_bytes *out, cc_error *err) {
    cc_bytes rest = *in;
    uint16_t len = 0;
    if (!cc_read_le16(&rest, field, &len, err) || !cc_read_bytes(&rest, field, len, out, err)) {
        return false;
    }
    *in = rest;
    return true;
}

bool cc_read_sized32(cc_bytes *in, const char *field, cc_bytes *out, cc_error *err) {
    cc_bytes rest = *in;
    uint32_t len = 0;
    if (!cc_read_le32(&rest, field, &len, err) || !cc_read_bytes(&rest, field, len, out, err)) {
        return false;
    }
    *in = rest;
    return true;
}

bool cc_read_at(cc_bytes in, const char *field, uint64_t offset, uint64_t len, cc_bytes *out,
                cc_error *err) {
    if (offset > in.len || len > in.len - offset) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "%s needs %" PRIu64 " bytes at offset %" PRIu64 ", but there are %zu in all",
                       field, len, offset, in.len);
    }
    return cc_read_skip(&in, field, offset, err) && cc_read_bytes(&in, field, len, out, err);
}

bool cc_read_end(cc_bytes in, const char *what, cc_error *err) {
    return in.len == 0 ||
           CC_FAIL(err, CC_ERR_MALFORMED, "%zu unexpected bytes follow %s", in.len, what);
}

void cc_store_le(uint8_t *out, size_t width, uint64_t value) {
    for (size_t i = 0; i < width; i++) {
        out[i] = (uint8_t)(value >> (8 * i));
    }
}

void cc_store_be(uint8_t *out, size_t width, uint64_t value) {
    for (size_t i = 0; i < width; i++) {
        out[width - 1 - i] = (uint8_t)(value >> (8 * i));
    }
}
