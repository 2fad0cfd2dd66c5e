#include "common/frame.h"
#include "common/io.h"
#include "common/openssl.h"
#include "host/link/messages.h"

static bool fail_foreign(cc_error *err) {
    return CC_FAIL(err, CC_ERR_MALFORMED,
                   "the input does not follow the link protocol; cc-launch is meant to be run by a "
                   "broker");
}

static bool read_frame(int in, cc_deadline deadline, cc_buffer *storage, cc_frame *out,
                       cc_error *err) {
    return cc_frame_read(in, CC_LINK_FRAME_MAX, deadline, storage, out, err) ||
           (err->code == CC_ERR_LIMIT ? fail_foreign(err)
                                      : CC_FAIL_CONTEXT(err, "the link to the broker"));
}

static bool expect_frame(int in, cc_link_type type, cc_deadline deadline, cc_buffer *storage,
                         cc_bytes *payload, cc_error *err) {
    cc_frame frame;
    if (!read_frame(in, deadline, storage, &frame, err)) {
        return false;
    }
    *payload = frame.payload;
    return frame.type == type || fail_foreign(err);
}

bool cc_link_read_lease(int in, cc_deadline deadline, cc_lease *lease, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    cc_bytes payload;
    return expect_frame(in, CC_LINK_LEASE, deadline, &storage, &payload, err) &&
           cc_lease_decode(payload, lease, err);
}

bool cc_link_read_launch(int in, cc_deadline deadline, cc_lease *lease, cc_vm *vm, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    cc_frame frame;
    return read_frame(in, deadline, &storage, &frame, err) &&
           (frame.type != CC_LINK_LEASE || (cc_lease_decode(frame.payload, lease, err) &&
                                            read_frame(in, deadline, &storage, &frame, err))) &&
           (frame.type == CC_LINK_LAUNCH || fail_foreign(err)) &&
           cc_link_decode_launch(frame.payload, vm, err);
}

bool cc_link_fetch_file(int in, int out, const cc_vm_file *file, int sink, int64_t idle_ms,
                        cc_error *err) {
    CC_AUTO(EVP_MD_CTX) *digest = EVP_MD_CTX_new();
    bool hashed = digest != NULL && EVP_DigestInit(digest, EVP_sha256()) == 1;
    if (!cc_frame_write(out, CC_LINK_NEED, CC_BYTES_OF(file->sha256), cc_deadline_in(idle_ms),
                        err)) {
        return CC_FAIL_CONTEXT(err, "the link to the broker");
    }
    CC_AUTO(cc_buffer) storage = {0};
    for (uint64_t left = file->size; left > 0;) {
        cc_bytes piece;
        if (!expect_frame(in, CC_LINK_DATA, cc_deadline_in(idle_ms), &storage, &piece, err)) {
            return false;
        }
        if (piece.len == 0 || piece.len > left) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the file sent is not of the described size");
        }
        if (!cc_io_write_all(sink, piece, CC_NEVER, err)) {
            return false;
        }
        hashed = hashed && EVP_DigestUpdate(digest, piece.data, piece.len) == 1;
        left -= piece.len;
    }
    uint8_t sha256[CC_VM_DIGEST_SIZE];
    if (!hashed || EVP_DigestFinal(digest, sha256, NULL) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot hash");
    }
    return cc_bytes_equal(CC_BYTES_OF(sha256), CC_BYTES_OF(file->sha256)) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED, "the file sent does not have the described SHA-256");
}

bool cc_link_write_started(int out, const cc_link_started *started, cc_deadline deadline,
                           cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    return cc_link_encode_started(started, &json, err) &&
           cc_frame_write_json(out, CC_LINK_STARTED, json, deadline, err);
}

bool cc_link_write_error(int out, const cc_error *cause, cc_deadline deadline, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    return cc_link_encode_error(cause, &json, err) &&
           cc_frame_write_json(out, CC_LINK_ERROR, json, deadline, err);
}
