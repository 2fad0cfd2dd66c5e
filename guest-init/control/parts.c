#include "guest-init/control/parts.h"

#include <string.h>
#include <sys/mman.h>

#include "common/io.h"

bool cc_parts_open(cc_parts *parts, cc_error *err) {
    void *data =
        mmap(NULL, CC_CONTROL_DATA_MAX, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    parts->data = data == MAP_FAILED ? NULL : data;
    return parts->data != NULL || CC_FAIL_MEMORY(err);
}

void cc_parts_drop(cc_parts *parts) {
    if (parts->data != NULL) {
        (void)munmap(CC_MOVE(parts->data), CC_CONTROL_DATA_MAX);
    }
}

/* A frame whose payload is a number of `width` bytes, then `body`. */
static bool send_frame(const cc_parts *parts, uint8_t type, size_t width, uint64_t number,
                       cc_bytes body, cc_error *err) {
    uint8_t front[CC_FRAME_HEADER_SIZE + sizeof number] = {type};
    cc_store_be(front + 1, 4, width + body.len);
    cc_store_le(front + CC_FRAME_HEADER_SIZE, width, number);
    return cc_io_write_all(parts->stream, (cc_bytes){front, CC_FRAME_HEADER_SIZE + width}, CC_NEVER,
                           err) &&
           cc_io_write_all(parts->stream, body, CC_NEVER, err);
}

bool cc_parts_send_name(cc_parts *parts, const char *name, bool relative, cc_error *err) {
    return send_frame(parts, CC_CONTROL_PART, 1, relative, cc_bytes_of_text(name), err);
}

bool cc_parts_send_data(cc_parts *parts, uint64_t offset, size_t len, cc_error *err) {
    return send_frame(parts, CC_CONTROL_DATA, 8, offset, (cc_bytes){parts->data, len}, err);
}

bool cc_parts_send_hole(cc_parts *parts, uint64_t offset, uint64_t len, cc_error *err) {
    uint8_t body[8];
    cc_store_le(body, sizeof body, len);
    return send_frame(parts, CC_CONTROL_FREE, 8, offset, CC_BYTES_OF(body), err);
}

bool cc_parts_receive(cc_parts *parts, cc_error *err) {
    uint8_t header[CC_FRAME_HEADER_SIZE];
    uint8_t number[8] = {0};
    cc_bytes in = CC_BYTES_OF(header);
    uint32_t len = 0;
    if (!cc_io_read_exact(parts->stream, header, sizeof header, CC_NEVER, err) ||
        !cc_read_u8(&in, "a frame's type", &parts->type, err) ||
        !cc_read_be32(&in, "a frame's length", &len, err)) {
        return false;
    }
    bool is_data = parts->type == CC_CONTROL_DATA;
    bool is_name = parts->type == CC_CONTROL_PART;
    size_t width = is_data ? 8 : is_name ? 1 : 0;
    size_t max = is_name ? CC_CONTROL_NAME_SIZE - 1 : CC_CONTROL_DATA_MAX;
    if (!(is_data || is_name || parts->type == CC_CONTROL_END) || len < width ||
        len - width > max) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "a restore has no frame %d of %u bytes", parts->type,
                       len);
    }
    parts->len = len - width;
    if (is_name) {
        parts->data[parts->len] = '\0';
    }
    in = CC_BYTES_OF(number);
    return cc_io_read_exact(parts->stream, number, width, CC_NEVER, err) &&
           cc_read_le64(&in, "an offset", &parts->offset, err) &&
           cc_io_read_exact(parts->stream, parts->data, parts->len, CC_NEVER, err);
}
