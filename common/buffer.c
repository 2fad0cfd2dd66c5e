#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void cc_buffer_drop(cc_buffer *buffer) {
    if (buffer->data != NULL) {
        explicit_bzero(buffer->data, buffer->capacity);
        free(buffer->data);
    }
    *buffer = (cc_buffer){0};
}

cc_buffer cc_buffer_move(cc_buffer *buffer) {
    cc_buffer moved = *buffer;
    *buffer = (cc_buffer){0};
    return moved;
}

cc_bytes cc_buffer_bytes(const cc_buffer *buffer) {
    return (cc_bytes){buffer->data, buffer->len};
}

const char *cc_buffer_text(const cc_buffer *buffer) {
    return buffer->data == NULL ? "" : (const char *)buffer->data;
}

bool cc_buffer_reserve(cc_buffer *buffer, size_t extra, cc_error *err) {
    if (extra > CC_BUFFER_MAX - buffer->len) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a buffer would exceed %zu bytes", CC_BUFFER_MAX);
    }
    size_t len = buffer->len;
    size_t needed = len + extra + 1;
    if (buffer->data != NULL && needed <= buffer->capacity) {
        return true;
    }
    /* Not realloc(), which would leave the old bytes behind unwiped. */
    size_t capacity = needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
    uint8_t *data = malloc(capacity);
    if (data == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (buffer->data != NULL) {
        memcpy(data, buffer->data, len);
    }
    data[len] = 0;
    cc_buffer_drop(buffer);
    *buffer = (cc_buffer){data, len, capacity};
    return true;
}

void cc_buffer_set_len(cc_buffer *buffer, size_t len) {
    if (len < buffer->capacity) {
        buffer->len = len;
        buffer->data[len] = 0;
    }
}

void cc_buffer_consume(cc_buffer *buffer, size_t len) {
    size_t left = len < buffer->len ? buffer->len - len : 0;
    if (left > 0 && len > 0) {
        memmove(buffer->data, buffer->data + len, left);
    }
    cc_buffer_set_len(buffer, left);
}

bool cc_buffer_append(cc_buffer *buffer, cc_bytes bytes, cc_error *err) {
    if (!cc_buffer_reserve(buffer, bytes.len, err)) {
        return false;
    }
    if (bytes.len > 0) {
        memcpy(buffer->data + buffer->len, bytes.data, bytes.len);
    }
    cc_buffer_set_len(buffer, buffer->len + bytes.len);
    return true;
}

bool cc_buffer_append_zeros(cc_buffer *buffer, size_t len, cc_error *err) {
    if (!cc_buffer_reserve(buffer, len, err)) {
        return false;
    }
    memset(buffer->data + buffer->len, 0, len);
    cc_buffer_set_len(buffer, buffer->len + len);
    return true;
}

bool cc_buffer_append_le(cc_buffer *buffer, size_t width, uint64_t value, cc_error *err) {
    uint8_t bytes[sizeof value];
    cc_store_le(bytes, width, value);
    return cc_buffer_append(buffer, (cc_bytes){bytes, width}, err);
}

bool cc_buffer_printf(cc_buffer *buffer, cc_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (len < 0) {
        return CC_FAIL_ERRNO(err, "cannot format text");
    }
    if (!cc_buffer_reserve(buffer, (size_t)len, err)) {
        return false;
    }
    va_start(args, format);
    (void)vsnprintf((char *)buffer->data + buffer->len, (size_t)len + 1, format, args);
    va_end(args);
    cc_buffer_set_len(buffer, buffer->len + (size_t)len);
    return true;
}
