#include "common/frame.h"

#include "common/io.h"

bool cc_frame_append(cc_buffer *out, uint8_t type, cc_bytes payload, cc_error *err) {
    uint8_t header[CC_FRAME_HEADER_SIZE] = {type};
    cc_store_be(header + 1, 4, payload.len);
    return cc_buffer_reserve(out, sizeof header + payload.len, err) &&
           cc_buffer_append(out, CC_BYTES_OF(header), err) && cc_buffer_append(out, payload, err);
}

bool cc_frame_append_json(cc_buffer *out, uint8_t type, const json_t *payload, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    return cc_json_dump(payload, JSON_COMPACT, &text, err) &&
           cc_frame_append(out, type, cc_buffer_bytes(&text), err);
}

static bool read_header(cc_bytes *in, size_t max, uint8_t *type, uint32_t *len, cc_error *err) {
    if (!cc_read_u8(in, "message type", type, err) ||
        !cc_read_be32(in, "message length", len, err)) {
        return false;
    }
    return *len <= max ||
           CC_FAIL(err, CC_ERR_LIMIT, "a message of %u bytes exceeds the limit of %zu", *len, max);
}

bool cc_frame_take(cc_bytes *in, size_t max, cc_frame *out, bool *whole, cc_error *err) {
    *whole = false;
    if (in->len < CC_FRAME_HEADER_SIZE) {
        return true;
    }
    cc_bytes rest = *in;
    cc_frame frame = {0};
    uint32_t len = 0;
    if (!read_header(&rest, max, &frame.type, &len, err)) {
        return false;
    }
    if (rest.len >= len && cc_read_bytes(&rest, "message", len, &frame.payload, err)) {
        *in = rest;
        *out = frame;
        *whole = true;
    }
    return true;
}

bool cc_frame_write(int fd, uint8_t type, cc_bytes payload, cc_deadline deadline, cc_error *err) {
    CC_AUTO(cc_buffer) frame = {0};
    return cc_frame_append(&frame, type, payload, err) &&
           cc_io_write_all(fd, cc_buffer_bytes(&frame), deadline, err);
}

bool cc_frame_write_json(int fd, uint8_t type, const json_t *payload, cc_deadline deadline,
                         cc_error *err) {
    CC_AUTO(cc_buffer) frame = {0};
    return cc_frame_append_json(&frame, type, payload, err) &&
           cc_io_write_all(fd, cc_buffer_bytes(&frame), deadline, err);
}

static bool read_descriptor(void *fd, void *data, size_t len, cc_deadline deadline, cc_error *err) {
    return cc_io_read_exact(*(int *)fd, data, len, deadline, err);
}

bool cc_frame_read(int fd, size_t max, cc_deadline deadline, cc_buffer *storage, cc_frame *out,
                   cc_error *err) {
    return cc_frame_read_from(read_descriptor, &fd, max, deadline, storage, out, err);
}

bool cc_frame_read_from(cc_frame_source *read, void *source, size_t max, cc_deadline deadline,
                        cc_buffer *storage, cc_frame *out, cc_error *err) {
    uint8_t header[CC_FRAME_HEADER_SIZE];
    cc_bytes in = CC_BYTES_OF(header);
    uint8_t type = 0;
    uint32_t len = 0;
    cc_buffer_set_len(storage, 0);
    if (!read(source, header, sizeof header, deadline, err) ||
        !read_header(&in, max, &type, &len, err) || !cc_buffer_reserve(storage, len, err) ||
        !read(source, storage->data, len, deadline, err)) {
        return false;
    }
    cc_buffer_set_len(storage, len);
    *out = (cc_frame){type, cc_buffer_bytes(storage)};
    return true;
}
